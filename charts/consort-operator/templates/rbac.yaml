{{- define "consort.rules.ensembles" -}}
- apiGroups: [consort.dev]
  resources: [ensembles]
  verbs: [get, list, watch]
- apiGroups: [consort.dev]
  resources: [ensembles/status]
  verbs: [update]
- apiGroups: [""]
  resources: [pods, persistentvolumeclaims]
  verbs: [list, watch, patch, delete]
{{- /* To mark the pod of a member on a dead node as not ready. */}}
- apiGroups: [""]
  resources: [pods/status]
  verbs: [patch]
- apiGroups: [""]
  resources: [pods/eviction]
  verbs: [create]
{{- /* Giving an orphaned ConfigMap or Secret its owner again counts as deleting it. */}}
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, watch, create, patch, update, delete]
- apiGroups: [""]
  resources: [secrets, services]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [apps]
  resources: [statefulsets]
  verbs: [get, list, watch, create, patch, update, delete]
- apiGroups: [batch]
  resources: [cronjobs, jobs]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [networking.k8s.io]
  resources: [networkpolicies]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create, patch]
{{- end }}

{{- define "consort.rules.lease" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ include "consort.name" . }}]
  verbs: [get, patch, update]
{{- end }}

{{- define "consort.rules.nodes" -}}
- apiGroups: [""]
  resources: [nodes]
  verbs: [list, watch]
{{- end }}

{{- $name := include "consort.name" . }}
{{- $global := include "consort.globalName" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "consort.labels" . | nindent 4 }}
{{- include "consort.grant" (dict "root" . "name" (print $name "-lease") "rules" "consort.rules.lease" "namespace" .Release.Namespace) }}
{{- range .Values.watchNamespaces | default (list "") }}
{{- include "consort.grant" (dict "root" $ "name" $global "rules" "consort.rules.ensembles" "namespace" .) }}
{{- end }}
{{- if .Values.readNodes }}
{{- include "consort.grant" (dict "root" . "name" (print $global ":nodes") "rules" "consort.rules.nodes") }}
{{- end }}
