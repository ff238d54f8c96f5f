{{/* Each of these takes (list $ ROLE). */}}

{{- define "schedwatch.labels" -}}
app.kubernetes.io/name: schedwatch
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "schedwatch.metadata" -}}
name: {{ (first .).Release.Name }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "schedwatch.labels" . | nindent 2 }}
{{- end }}

{{/* The start of a Deployment's spec, up to its pod's. */}}
{{- define "schedwatch.selected" -}}
selector:
  matchLabels: {{- include "schedwatch.labels" . | nindent 4 }}
template:
  metadata:
    labels: {{- include "schedwatch.labels" . | nindent 6 }}
{{- end }}

{{/* A pod's spec. It ends in `volumes`, so that more may follow. */}}
{{- define "schedwatch.pod" -}}
{{- $values := (first .).Values -}}
automountServiceAccountToken: {{ and (eq (last .) "worker") (ne $values.worker.ownCluster "") }}
enableServiceLinks: false
imagePullSecrets: {{ toJson $values.imagePullSecrets }}
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "schedwatch.labels" . | nindent 8 }}
volumes:
  - {name: tmp, emptyDir: {medium: Memory}}
  - {name: data, emptyDir: {}}
{{- end }}

{{/* A container. It ends in `volumeMounts`, so that more may follow. */}}
{{- define "schedwatch.container" -}}
{{- $values := (first .).Values -}}
{{- $role := last . -}}
{{- $own := get (pick $values "web" "worker" "beat") $role | default dict -}}
{{- $usual := list "SCHEDWATCH_ALERT_URLS" "SCHEDWATCH_NOTICE_URLS" -}}
{{- $optional := dict "web" (list "SCHEDWATCH_OIDC_CLIENT_SECRET") "worker" $usual "policy" $usual -}}
{{- $required := list "SCHEDWATCH_DATABASE_URL" "SCHEDWATCH_REDIS_URL" "SCHEDWATCH_SECRET_KEY" -}}
{{- if has $role (list "worker" "policy") -}}
{{- range $values.channels -}}
{{- $required = append $required (print "SCHEDWATCH_CHANNEL_" (upper . | replace "-" "_")) -}}
{{- end -}}
{{- end -}}
name: {{ $role }}
image: {{ required "Set image to the one that you built from the Dockerfile and pushed" $values.image | quote }}
resources: {{ $own.resources | default $values.beat.resources | toJson }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
env:
  - {name: SCHEDWATCH_PUBLIC_URL, value: {{ quote $values.publicUrl }}}
  {{- if eq $role "worker" }}
  - {name: KUBECONFIG, value: "/kubeconfigs:/own-cluster"}
  {{- end }}
  {{- range $required }}
  - name: {{ . }}
    valueFrom:
      secretKeyRef: {name: {{ quote $values.existingSecret }}, key: {{ . }}}
  {{- end }}
  {{- range get $optional $role | default list }}
  - name: {{ . }}
    valueFrom:
      secretKeyRef: {name: {{ quote $values.existingSecret }}, key: {{ . }}, optional: true}
  {{- end }}
  {{- range $name, $value := $own.env }}
  - {name: {{ quote $name }}, value: {{ quote $value }}}
  {{- end }}
volumeMounts:
  - {name: tmp, mountPath: /tmp}
  - {name: data, mountPath: /data}
{{- end }}

{{/* For a worker or beat, each of which keeps touching a file. */}}
{{- define "schedwatch.probes" -}}
{{- $alive := list "sh" "-c" (printf `test -n "$(find /data/%s.alive -mmin -1)"` (last .)) | toJson -}}
startupProbe:
  exec: {command: {{ $alive }}}
  periodSeconds: 2
  timeoutSeconds: 10
  failureThreshold: 60
livenessProbe:
  exec: {command: {{ $alive }}}
  periodSeconds: 20
  timeoutSeconds: 10
{{- end }}
