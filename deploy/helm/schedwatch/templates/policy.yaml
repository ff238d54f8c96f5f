{{- if .Values.policy -}}
{{- $role := list . "policy" -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "schedwatch.metadata" $role | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation
# Byte for byte, so that an error names the line of the file in Git.
binaryData:
  policy.yaml: {{ .Values.policy | b64enc | quote }}
---
# It runs after the migration, and before any pod is replaced. A file that is refused stops the release.
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "schedwatch.metadata" $role | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: "1"
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  backoffLimit: 1
  template:
    metadata:
      labels: {{- include "schedwatch.labels" $role | nindent 8 }}
    spec:
      restartPolicy: Never
      {{- include "schedwatch.pod" $role | nindent 6 }}
        - name: policy
          configMap: {name: {{ .Release.Name }}-policy}
      containers:
        - args: [policy, apply, /policy/policy.yaml, --keep-pause, --reason, "Revision {{ .Release.Revision }} of the Helm release."]
          {{- include "schedwatch.container" $role | nindent 10 }}
            - {name: policy, mountPath: /policy, readOnly: true}
{{- end }}
