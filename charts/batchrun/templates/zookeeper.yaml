{{- $zookeeper := .Values.zookeeper }}
{{- if not $zookeeper.address }}
{{- $name := printf "%s-zookeeper" (include "batchrun.name" .) }}
{{- $component := list $ "zookeeper" }}
{{- $selector := include "batchrun.selector" $component | fromYaml | toJson }}
{{- $metadata := dict "name" $name "namespace" .Release.Namespace "labels" (include "batchrun.labels" $component | fromYaml) }}
{{- $members := int $zookeeper.members }}
{{- $annotations := dict "batchrun.dev/members" (toString $members) }}
{{- $served := fromJson $selector }}
{{- if eq $members 1 }}
{{- /* Moving a lone member and its volume takes longer than a lease, which would kill every task. */}}
{{- $_ := set $annotations "karpenter.sh/do-not-disrupt" "true" }}
{{- $_ := set $annotations "cluster-autoscaler.kubernetes.io/safe-to-evict" "false" }}
{{- /* A pod from before it was set up as a lone member leaves the Service ahead of its restart. Clients are then
       refused, and try again at once, where they would wait on its dead address. */}}
{{- $_ := set $served "batchrun.dev/lone" "true" }}
{{- end }}
{{- $isOpenShift := .Capabilities.APIVersions.Has "security.openshift.io/v1" }}
{{- $user := $isOpenShift | ternary dict (dict "runAsUser" 1000 "runAsGroup" 1000 "fsGroup" 1000) }}
apiVersion: v1
kind: ConfigMap
metadata: {{ toJson $metadata }}
data:
  zoo.cfg: |
    dataDir=/data
    clientPort=2181
    tickTime=2000
    initLimit=10
    # Members give up a silent leader after two ticks, so that another is elected well within the workers' lease.
    syncLimit=2
    # A member that can send but not receive may win that election. The others then give it one tick, and not initLimit.
    connectToLearnerMasterLimit=1
    maxSessionTimeout=600000
    maxClientCnxns=0
    admin.enableServer=false
    autopurge.purgeInterval=1
    autopurge.snapRetainCount=3
    {{- if gt $members 1 }}
    quorumListenOnAllIPs=true
    {{- range until $members }}
    server.{{ add1 . }}={{ $name }}-{{ . }}.{{ $name }}-peers:2888:3888
    {{- end }}
    {{- end }}
---
apiVersion: v1
kind: Service
metadata: {{ toJson $metadata }}
spec:
  selector: {{ toJson $served }}
  ports:
    - {name: tcp-client, port: 2181}
---
apiVersion: v1
kind: Service
metadata: {{ merge (dict "name" (printf "%s-peers" $name)) $metadata | toJson }}
spec:
  clusterIP: None
  # Members must find each other before any is ready.
  publishNotReadyAddresses: true
  selector: {{ $selector }}
  ports:
    - {name: tcp-client, port: 2181}
    - {name: tcp-quorum, port: 2888}
    - {name: tcp-election, port: 3888}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{ toJson $metadata }}
spec:
  replicas: {{ $members }}
  serviceName: {{ $name }}-peers
  podManagementPolicy: Parallel
  selector: {matchLabels: {{ $selector }}}
  template:
    metadata:
      # No version label, so that upgrading the chart does not restart ZooKeeper.
      labels: {{ merge (deepCopy $served) $zookeeper.podLabels | toJson }}
      annotations: {{ mergeOverwrite $annotations $zookeeper.podAnnotations | toJson }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {{ mergeOverwrite $user $zookeeper.podSecurityContext | toJson }}
      {{- include "batchrun.placement" (list $ $zookeeper "zookeeper") | nindent 6 }}
      containers:
        - name: zookeeper
          image: {{ quote $zookeeper.image }}
          command: [bash, -c, 'echo $((${HOSTNAME##*-} + 1)) >/data/myid && exec zkServer.sh start-foreground']
          env:
            - {name: JMXDISABLE, value: "true"}
            # A member comes back at a new address, so names are not cached. The image would have Java kill itself
            # when it is out of memory, which a first process cannot.
            - name: JVMFLAGS
              value: >-
                -Xmx{{ $zookeeper.heap }} -Dsun.net.inetaddr.ttl=1 -Dsun.net.inetaddr.negative.ttl=1
                -XX:+ExitOnOutOfMemoryError -XX:-HeapDumpOnOutOfMemoryError
          ports:
            - {name: client, containerPort: 2181}
          readinessProbe:
            exec:
              command: [bash, -c, 'exec 3<>/dev/tcp/127.0.0.1/2181 && printf srvr >&3 && grep -q Mode: <&3']
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 5
          resources: {{ toJson $zookeeper.resources }}
          securityContext: {{ include "batchrun.securityContext" $zookeeper.securityContext }}
          volumeMounts:
            - {name: data, mountPath: /data}
            # One file, so that the image's logging settings stay.
            - {name: config, mountPath: /conf/zoo.cfg, subPath: zoo.cfg}
            - {name: scratch, mountPath: /tmp}
            - {name: scratch, mountPath: /logs}
      volumes:
        - {name: config, configMap: {name: {{ $name }}}}
        - {name: scratch, emptyDir: {}}
  volumeClaimTemplates:
    # The API server adds the type, and Argo CD would show that as a difference.
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ quote $zookeeper.storage.size }}}}
        {{- with $zookeeper.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
{{- if gt $members 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{ toJson $metadata }}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {{ $selector }}}
{{- end }}
{{- if $zookeeper.networkPolicy }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{ toJson $metadata }}
spec:
  podSelector: {matchLabels: {{ $selector }}}
  policyTypes: [Ingress]
  ingress:
    # Istio's ambient mode tunnels every connection through 15008.
    - ports: [{port: 2181}, {port: 15008}]
      from:
        - podSelector: {matchLabels: {{ include "batchrun.selector" (list $ "operator") | fromYaml | toJson }}}
        {{- range list "batchrun.dev/uid" "batchrun.dev/producer" }}
        - podSelector: {matchExpressions: [{key: {{ . }}, operator: Exists}]}
          namespaceSelector:
            {{- with $.Values.namespaces }}
            matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}]
            {{- else }} {}
            {{- end }}
        {{- end }}
    - ports: [{port: 2888}, {port: 3888}, {port: 15008}]
      from:
        - podSelector: {matchLabels: {{ $selector }}}
{{- end }}
{{- end }}
