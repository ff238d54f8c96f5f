apiVersion: v1
kind: Namespace
metadata:
  name: schedwatch
  # Otherwise a Karmada hub copies it to every member, and deletes the copies with it.
  labels: {namespace.karmada.io/skip-auto-propagation: "true"}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: schedwatch, namespace: schedwatch}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: schedwatch-read-only}
rules:
  - {nonResourceURLs: [/readyz, /apis], verbs: [get]}
  - {apiGroups: [""], resources: [nodes, pods, persistentvolumeclaims], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [kube-scheduler], verbs: [get]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [kube-controller-manager], verbs: [get]}
  - {apiGroups: [apps], resources: [replicasets, daemonsets, deployments], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [statefulsets], verbs: [get, list, watch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events, namespaces, persistentvolumes, serviceaccounts, limitranges, resourcequotas], verbs: [list, watch]}
  - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations, validatingadmissionpolicies, validatingadmissionpolicybindings], verbs: [list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses, csinodes, csidrivers, csistoragecapacities], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch]}
  - {apiGroups: [scheduling.koordinator.sh], resources: [reservations], verbs: [get, list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [koord-scheduler], verbs: [get]}
  - {apiGroups: [kueue.x-k8s.io], resources: [clusterqueues, localqueues, resourceflavors, cohorts, workloads, workloadpriorityclasses], verbs: [list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [c1f6bfd2.kueue.x-k8s.io], verbs: [get]}
  - {apiGroups: [scheduling.volcano.sh], resources: [queues, podgroups], verbs: [list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [clusternet-scheduler], verbs: [get]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [clusternet-controller-manager], verbs: [get]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [karmada-scheduler], verbs: [get]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [karmada-controller-manager], verbs: [get]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [placement-lock], verbs: [get]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [registration-controller-lock], verbs: [get]}
  - {apiGroups: [clusters.clusternet.io], resources: [managedclusters], verbs: [get, list, watch]}
  - {apiGroups: [cluster.karmada.io], resources: [clusters], verbs: [get, list, watch]}
  - {apiGroups: [cluster.open-cluster-management.io], resources: [managedclusters], verbs: [get, list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [list, watch]}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [list, watch]}
  - {apiGroups: [ray.io], resources: [rayclusters, rayjobs, rayservices], verbs: [list, watch]}
  - {apiGroups: [kubeflow.org], resources: [pytorchjobs, mpijobs], verbs: [list, watch]}
  - {apiGroups: [batch.volcano.sh], resources: [jobs], verbs: [list, watch]}
  - {apiGroups: [karpenter.sh], resources: [nodepools], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceslices, resourceclaims, resourceclaimtemplates, devicetaintrules], verbs: [list, watch]}
  - {apiGroups: [apps.clusternet.io], resources: [subscriptions], verbs: [list, watch]}
  - {apiGroups: [work.karmada.io], resources: [resourcebindings, clusterresourcebindings], verbs: [list, watch]}
  - {apiGroups: [cluster.open-cluster-management.io], resources: [placements], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: schedwatch-read-only}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: schedwatch-read-only}
subjects: [{kind: ServiceAccount, name: schedwatch, namespace: schedwatch}]
