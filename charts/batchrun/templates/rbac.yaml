{{- $name := include "batchrun.name" . }}
{{- $labels := include "batchrun.labels" (list $ "operator") }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}

{{- define "batchrun.grant" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}
{{- $metadata := dict "name" .name "labels" (fromYaml .labels) }}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
metadata: {{ toJson $metadata }}
rules: {{- .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata: {{ toJson $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ .name }}}
subjects: {{ toJson .subjects }}
{{- end }}

{{- define "batchrun.ownRules" -}}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ . }}], verbs: [get, update]}
- {apiGroups: [""], resources: [secrets], verbs: [create]}
- {apiGroups: [""], resources: [secrets], resourceNames: [{{ . }}-credential], verbs: [get]}
{{- end }}

{{- define "batchrun.runRules" -}}
- {apiGroups: [batchrun.dev], resources: [batchruns], verbs: [get, list, watch, create, update, patch, delete]}
- {apiGroups: [batchrun.dev], resources: [batchschedules, batchlimits], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [configmaps, serviceaccounts], verbs: [get]}
- {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
- {apiGroups: [batch], resources: [jobs/status], verbs: [patch]}
- {apiGroups: [batchrun.dev], resources: [batchruns/status, batchschedules/status, batchlimits/status], verbs: [update, patch]}
- {apiGroups: [apps], resources: [deployments], verbs: [list, watch, create, patch, delete]}
- {apiGroups: [apps], resources: [replicasets], verbs: [deletecollection]}
- {apiGroups: [""], resources: [pods], verbs: [list, watch, create, patch, delete, deletecollection]}
- {apiGroups: [""], resources: [secrets], verbs: [get, create, patch, delete]}
- {apiGroups: [""], resources: [events], verbs: [list]}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
{{- end }}

{{- $operator := list (dict "kind" "ServiceAccount" "name" $name "namespace" .Release.Namespace) }}
{{- $common := dict "labels" $labels "subjects" $operator }}
{{- $own := dict "kind" "Role" "name" $name "namespace" .Release.Namespace "rules" (include "batchrun.ownRules" $name) }}
{{- include "batchrun.grant" (merge $own $common) }}

{{- /* The command line reaches the intake port and the store through the API server. It still needs their tokens. */}}
{{- $port := printf "%s:%s:8081" (include "batchrun.scheme" .) $name }}
{{- $putRules := printf `- {apiGroups: [""], resources: [services/proxy], resourceNames: [%q, "http:%s-store:8082"], verbs: [create]}` $port $name }}
{{- /* `helm test` puts an item as the operator's service account. */}}
{{- $producers := $operator }}
{{- with .Values.intake.proxyGroup }}
{{- $producers = append $producers (dict "kind" "Group" "apiGroup" "rbac.authorization.k8s.io" "name" .) }}
{{- end }}
{{- include "batchrun.grant" (dict "kind" "Role" "name" (printf "%s-put" $name) "namespace" .Release.Namespace "rules" $putRules "labels" $labels "subjects" $producers) }}

{{- $runs := dict "name" (printf "%s-%s-runs" .Release.Namespace $name) "rules" (include "batchrun.runRules" .) }}
{{- range .Values.namespaces }}
{{- include "batchrun.grant" (merge (dict "kind" "Role" "namespace" .) $runs $common) }}
{{- else }}
{{- $rules := printf "%s\n%s" $runs.rules `- {apiGroups: [""], resources: [nodes], verbs: [get]}` }}
{{- include "batchrun.grant" (merge (dict "kind" "ClusterRole" "rules" $rules) $runs $common) }}
{{- end }}
