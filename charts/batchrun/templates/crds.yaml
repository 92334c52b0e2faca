{{- /* A template, since Helm never upgrades a chart's crds/ folder. */}}
{{- if .Values.crds.install }}
{{ .Files.Get "files/batchruns.yaml" }}
{{ .Files.Get "files/batchschedules.yaml" }}
{{ .Files.Get "files/batchlimits.yaml" }}
{{- end }}
