{{- /* Tells whoever edits a succeeded run, in kubectl's output, that nothing will run. It refuses nothing. */}}
{{- if not .Values.namespaces }}
{{- $name := printf "%s-%s-succeeded" .Release.Namespace (include "batchrun.name" .) }}
{{- $labels := include "batchrun.labels" (list $ "operator") }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [batchrun.dev], apiVersions: ["*"], resources: [batchruns], operations: [UPDATE]}
  validations:
    - expression: "!has(oldObject.status.phase) || oldObject.status.phase != 'Succeeded' || has(oldObject.status.failedShards) && oldObject.status.failedShards != '' || object.spec == oldObject.spec"
      message: the run has succeeded, so nothing will run; create one under another name
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Warn]
---
{{- /* `by` goes into the record, so nobody may write another's name there. The operator passes a schedule's on. */}}
{{- $name = printf "%s-%s-authors" .Release.Namespace (include "batchrun.name" .) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [batchrun.dev], apiVersions: ["*"], resources: [batchruns, batchschedules], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: not-the-operator
      expression: request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "batchrun.name" . }}'
    # A backup has the names of others.
    - name: not-a-restore
      expression: >-
        oldObject != null || !authorizer.group('batchrun.dev').resource(request.resource.resource).subresource('status')
        .namespace(request.namespace).check('update').allowed()
  validations:
    {{- range list "reruns" "skips" "redos" }}
    - expression: >-
        !has(object.spec.{{ . }}) || object.spec.{{ . }}.all(entry, !has(entry.by) || entry.by == request.userInfo.username
        || (oldObject != null && has(oldObject.spec.{{ . }}) && entry in oldObject.spec.{{ . }}))
      messageExpression: "'spec.{{ . }}[].by: remove it, or write your own name, ' + request.userInfo.username"
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
