---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  name: batchruns.batchrun.dev
spec:
  group: batchrun.dev
  names:
    categories:
    - all
    kind: BatchRun
    plural: batchruns
    shortNames:
    - br
    singular: batchrun
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.progress
      name: Progress
      type: string
    - jsonPath: .status.shards.running
      name: Running
      type: integer
    - jsonPath: .status.shards.failed
      name: Failed
      type: integer
    - jsonPath: .status.workers.ready
      name: Workers
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .spec.businessDate
      name: Date
      priority: 1
      type: string
    - jsonPath: .status.duration
      name: Duration
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A batch job, split into shards that worker pods take from a queue.
        properties:
          spec:
            description: How a batch job is split, what runs each shard, and what to do about failures.
            properties:
              businessDate:
                description: "`YYYY-MM-DD`, handed to every attempt. Immutable."
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: write a real date as YYYY-MM-DD, like "2027-01-04"
                  rule: >-
                    self.matches('^(([0-9]{4}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|([0-9]{2}(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)-02-29)(T00:00:00Z)?)$')
              closed:
                default: false
                description: An open queue takes no more items, and the run ends when it has drained. Final.
                type: boolean
                x-kubernetes-validations:
                - message: "a closed queue stays closed: create a new BatchRun under another name"
                  rule: self || !oldSelf
              deadline:
                description: |-
                  The longest that the run may take from its start, its latest rerun or the end of its latest suspension. Then
                  tasks are stopped and the run fails; unfinished shards stay pending.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: write a duration above zero in h, m and s, like 90s, 15m or 1h30m
                  rule: >-
                    self.matches('[1-9]') &&
                    self.matches('^(([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?([0-9]{1,9}ms)?)$')
              dependsOn:
                description: >-
                  Runs in this namespace that must succeed before this one starts. Tasks get
                  their totals.
                items:
                  properties:
                    run:
                      description: The name of a BatchRun.
                      maxLength: 63
                      type: string
                  required:
                  - run
                  type: object
                maxItems: 32
                type: array
              elasticJob:
                description: Also passes ElasticJob's sharding context to the task.
                properties:
                  itemParameters:
                    description: Each shard's `shardingParameter`, written `0=NFM,1=NFMF`.
                    maxLength: 32768
                    type: string
                    x-kubernetes-validations:
                    - message: write pairs of shard and value, like 0=NFM,1=NFMF
                      rule: self.matches('^(([ \\n]*[0-9]{1,9} *=[^,=]+(,|$))*)$')
                  jobName:
                    description: The name of the schedule by default, else of the run.
                    maxLength: 253
                    type: string
                  jobParameter:
                    description: Becomes `jobParameter`.
                    maxLength: 4096
                    type: string
                type: object
              finishBy:
                description: "An RFC 3339 time. Stops nothing: sets the condition `Late`."
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: write a time with its offset, like "2027-01-04T06:00:00+08:00"
                  rule: >-
                    self.matches('^(([0-9]{4}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|([0-9]{2}(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9]))$')
              hooks:
                description: Commands that run on one worker, claimed and retried like a shard.
                properties:
                  after:
                    description: >-
                      Runs when no shard is pending or failed beyond `toleratedFailures`, gets the
                      totals, and must succeed for the run to.
                    items:
                      type: string
                    type: array
                    x-kubernetes-validations:
                    - message: give a command, like [sh, -c, 'echo done']
                      rule: size(self) > 0
                  before:
                    description: Must succeed before any shard starts.
                    items:
                      type: string
                    type: array
                    x-kubernetes-validations:
                    - message: give a command, like [sh, -c, 'echo done']
                      rule: size(self) > 0
                  onFailure:
                    description: Runs each time the run fails, and gets the failed IDs.
                    items:
                      type: string
                    type: array
                    x-kubernetes-validations:
                    - message: give a command, like [sh, -c, 'echo done']
                      rule: size(self) > 0
                type: object
              http:
                description: Makes the command a long-lived server, and each attempt a request to it.
                properties:
                  path:
                    description: Where attempts are posted. `/` by default.
                    maxLength: 1024
                    type: string
                    x-kubernetes-validations:
                    - message: write a URL path that starts with /, like /shard
                      rule: self.matches('^(/[A-Za-z0-9/._~%?&=:@,;+-]*)$')
                  port:
                    description: Where the server listens on loopback. It is also in `BATCHRUN_HTTP_PORT`.
                    format: int64
                    type: integer
                    x-kubernetes-validations:
                    - message: set port between 1 and 65535
                      rule: self >= 1 && self <= 65535
                  readinessPath:
                    description: >-
                      The server is ready when a GET here answers 2xx. Without it, when the port is
                      open.
                    maxLength: 1024
                    type: string
                    x-kubernetes-validations:
                    - message: write a URL path that starts with /, like /shard
                      rule: self.matches('^(/[A-Za-z0-9/._~%?&=:@,;+-]*)$')
                  startupTimeout:
                    description: A server that is not ready after this long is restarted. `5m` by default.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: write a duration above zero in h, m and s, like 90s, 15m or 1h30m
                      rule: >-
                        self.matches('[1-9]') &&
                        self.matches('^(([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?([0-9]{1,9}ms)?)$')
                required:
                - port
                type: object
              idleTimeout:
                description: Ends an attempt that has neither printed nor reported for this long.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: write a duration above zero in h, m and s, like 90s, 15m or 1h30m
                  rule: >-
                    self.matches('[1-9]') &&
                    self.matches('^(([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?([0-9]{1,9}ms)?)$')
              limits:
                description: >-
                  Up to 8 BatchLimits in this namespace. An attempt starts only when each has
                  room. A missing one holds the run.
                items:
                  maxLength: 63
                  type: string
                  x-kubernetes-validations:
                  - message: write the name of a BatchLimit
                    rule: self.matches('^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)$')
                maxItems: 8
                type: array
              maxFailedAttempts:
                description: |-
                  When more attempts than this have failed, over all shards, tasks are stopped and the run fails. It is a Job's
                  `backoffLimit`.
                format: int64
                type: integer
                x-kubernetes-validations:
                - message: set it between 0 and 2,147,483,647
                  rule: self >= 0 && self <= 2147483647
              maxFailedShards:
                description: |-
                  When more shards than this have failed, no other starts and the run fails. Shards that wait for a retry count
                  too when it comes to starting new ones. 9,999 is the default and the most.
                format: int64
                type: integer
                x-kubernetes-validations:
                - message: set maxFailedShards between 0 and 9,999
                  rule: self >= 0 && self <= 9999
              order:
                description: |-
                  With `LongestFirst`, the shards that took longest in an earlier run start first, so that none of them starts last.
                  By default, and where the store has no such run, shards start in the order of their IDs.
                enum:
                - Id
                - LongestFirst
                type: string
              orderFrom:
                description: >-
                  The run or schedule whose times `order` goes by. The run's own schedule by
                  default.
                maxLength: 63
                type: string
                x-kubernetes-validations:
                - message: write the name of a run or a schedule
                  rule: self.matches('^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)$')
              params:
                additionalProperties:
                  maxLength: 32768
                  type: string
                description: Strings for the task, 32 KiB in all. An edit reaches attempts that start later.
                maxProperties: 128
                type: object
                x-kubernetes-validations:
                - message: "a key becomes part of a variable's name: use up to 63 letters, digits, _, . and -"
                  rule: self.all(key, key.matches('^[A-Za-z0-9_.-]{1,63}$'))
                - message: "the params exceed 32 KiB: mount large ones from a ConfigMap"
                  rule: size(self) == 0 || self.map(key, size(self[key])).sum() <= 32768
              pauseAfter:
                description: >-
                  Only so many of the lowest shards may start. Then the run is `Suspended` until
                  this is raised or removed.
                format: int64
                type: integer
                x-kubernetes-validations:
                - message: set pauseAfter to 0 or more
                  rule: self >= 0
              previousBusinessDate:
                description: "`YYYY-MM-DD`, handed to every attempt. Immutable."
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: write a real date as YYYY-MM-DD, like "2027-01-04"
                  rule: >-
                    self.matches('^(([0-9]{4}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|([0-9]{2}(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)-02-29)(T00:00:00Z)?)$')
              previousScheduledTime:
                description: >-
                  The RFC 3339 time of the firing before `scheduledTime` that was not skipped.
                  Immutable.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: write a time with its offset, like "2027-01-04T06:00:00+08:00"
                  rule: >-
                    self.matches('^(([0-9]{4}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|([0-9]{2}(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9]))$')
              priority:
                description: Under a limit, a higher one goes first and equals share evenly. 0 by default.
                format: int32
                type: integer
                x-kubernetes-validations:
                - message: set priority within a billion of 0
                  rule: self >= -1000000000 && self <= 1000000000
              reruns:
                description: Add an entry to run failed shards again. Each `id` is acted on once.
                items:
                  properties:
                    by:
                      description: >-
                        Who asked. The command line sets it, and only your own user name is admitted.
                        Leave it out in Git.
                      type: string
                    id:
                      description: Any name that no earlier rerun had, such as a ticket's.
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: give the entry a name, such as a ticket's
                        rule: size(self) > 0
                    shards:
                      description: "`failed`, which is the default, or IDs such as `\"17,42\"`."
                      maxLength: 16384
                      type: string
                      x-kubernetes-validations:
                      - message: write IDs in quotes, like "3,17-20", or failed
                        rule: self.matches('^(failed|( *[0-9]+ *(- *[0-9]+ *)?(,|$))+)$')
                  required:
                  - id
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-list-map-keys:
                - id
                x-kubernetes-list-type: map
              retry:
                default:
                  backoff: 10s
                  fatalExitCodes: []
                  maxAttempts: 3
                  maxBackoff: 5m
                description: What happens when an attempt fails.
                properties:
                  abortExitCodes:
                    description: Exit codes that fail the shard, stop all other tasks, and fail the run.
                    items:
                      format: int32
                      type: integer
                      x-kubernetes-validations:
                      - message: write an exit code between 1 and 255
                        rule: self >= 1 && self <= 255
                    maxItems: 255
                    type: array
                  backoff:
                    default: 10s
                    description: >-
                      The wait before the second attempt. It doubles each time, with jitter, and
                      holds no slot.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: write a duration in h, m and s, like 90s, 15m or 1h30m
                      rule: >-
                        self != '' &&
                        self.matches('^(([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?([0-9]{1,9}ms)?)$')
                  fatalExitCodes:
                    default: []
                    description: Exit codes that fail a shard with no further attempt.
                    items:
                      format: int32
                      type: integer
                      x-kubernetes-validations:
                      - message: write an exit code between 1 and 255
                        rule: self >= 1 && self <= 255
                    maxItems: 255
                    type: array
                  ignoredExitCodes:
                    description: Exit codes after which the shard is retried with no attempt charged.
                    items:
                      format: int32
                      type: integer
                      x-kubernetes-validations:
                      - message: write an exit code between 1 and 255
                        rule: self >= 1 && self <= 255
                    maxItems: 255
                    type: array
                  maxAttempts:
                    default: 3
                    description: Attempts for each shard, the first included.
                    format: int64
                    type: integer
                    x-kubernetes-validations:
                    - message: set maxAttempts between 1 and 10,000
                      rule: self >= 1 && self <= 10000
                  maxBackoff:
                    default: 5m
                    description: The longest wait.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: write a duration in h, m and s, like 90s, 15m or 1h30m
                      rule: >-
                        self != '' &&
                        self.matches('^(([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?([0-9]{1,9}ms)?)$')
                  onOutOfMemory:
                    description: >-
                      Retries a shard that ran out of memory in a larger pod of its own, with no
                      attempt charged.
                    properties:
                      factor:
                        description: >-
                          Each such retry multiplies the task container's memory limit and request by
                          this, 1.1 to 16. 2 by default.
                        format: double
                        type: number
                      max:
                        description: The highest limit, such as `16Gi`. Running out of that is charged.
                        maxLength: 64
                        type: string
                        x-kubernetes-validations:
                        - message: write a size like 16Gi
                          rule: self.matches('^([0-9]+([.][0-9]+)?([KMGT]i?|k)?)$')
                    required:
                    - max
                    type: object
                type: object
              scheduledTime:
                description: An RFC 3339 time, handed to every attempt. Immutable.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: write a time with its offset, like "2027-01-04T06:00:00+08:00"
                  rule: >-
                    self.matches('^(([0-9]{4}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|([0-9]{2}(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9]))$')
              shardTimeout:
                description: The longest that one attempt may take, such as `15m`.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: write a duration above zero in h, m and s, like 90s, 15m or 1h30m
                  rule: >-
                    self.matches('[1-9]') &&
                    self.matches('^(([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?([0-9]{1,9}ms)?)$')
              shards:
                default:
                  buckets: 1
                description: |-
                  How the work is split: exactly one of `buckets`, `range`, `windows`, `items`, `discover` and `queue`.
                  Immutable.
                properties:
                  batchSize:
                    description: >-
                      Gives each shard so many of the items that `discover` prints, in the file
                      `BATCHRUN_ITEM_FILE`.
                    format: int64
                    type: integer
                    x-kubernetes-validations:
                    - message: set batchSize between 1 and 100,000
                      rule: self >= 1 && self <= 100000
                  buckets:
                    description: This many shards, 1 to 10,000,000. The task gets its number.
                    format: int64
                    type: integer
                    x-kubernetes-validations:
                    - message: set buckets between 1 and 10,000,000
                      rule: self >= 1 && self <= 10000000
                  discover:
                    description: "A command that prints the items, one a line: up to 10,000,000 and 1 GiB. It runs once, after `hooks.before`."
                    items:
                      type: string
                    type: array
                    x-kubernetes-validations:
                    - message: give a command that prints one item a line
                      rule: size(self) > 0
                  format:
                    description: >-
                      What `discover` prints; `Lines` by default. A row's fields are in
                      `BATCHRUN_FIELD_<name>`.
                    enum:
                    - Lines
                    - Csv
                    - JsonLines
                    type: string
                  items:
                    description: A shard for each string, 256 KiB in all.
                    items:
                      maxLength: 16384
                      type: string
                    maxItems: 10000
                    type: array
                    x-kubernetes-validations:
                    - message: "the items exceed 256 KiB: pass short keys that the task looks up"
                      rule: size(self) == 0 || self.map(item, size(item)).sum() <= 262144
                  only:
                    description: Runs just these shards of the split, such as `"3,17-20"`.
                    maxLength: 16384
                    type: string
                    x-kubernetes-validations:
                    - message: write IDs in quotes, like "3,17-20"
                      rule: >-
                        self.matches('^( *[0-9]{1,9} *(- *[0-9]{1,9} *)?(, *[0-9]{1,9} *(- *[0-9]{1,9}
                        *)?)*)$')
                  queue:
                    description: Makes the run an open queue, which producers put items into.
                    properties:
                      maxBacklog:
                        default: 10000
                        description: Most items that may be waiting or running, 1 to 50,000.
                        format: int64
                        type: integer
                        x-kubernetes-validations:
                        - message: set maxBacklog between 1 and 50,000
                          rule: self >= 1 && self <= 50000
                      producerSecretName:
                        description: >-
                          A Secret with the producers' `token`. By default the operator makes
                          `NAME-producer`.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: write the name of a Secret
                          rule: self.matches('^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)$')
                    type: object
                  range:
                    description: Half-open ranges of 64-bit integers.
                    properties:
                      discover:
                        description: "In place of `from` and `until`: a command that prints them, as `FROM UNTIL`. It runs once, after `hooks.before`."
                        items:
                          type: string
                        type: array
                        x-kubernetes-validations:
                        - message: give a command that prints FROM UNTIL
                          rule: size(self) > 0
                      from:
                        description: The first number.
                        format: int64
                        type: integer
                      step:
                        description: Numbers in a shard. The last shard may have fewer.
                        format: int64
                        type: integer
                        x-kubernetes-validations:
                        - message: set step to 1 or more
                          rule: self >= 1
                      until:
                        description: One past the last number.
                        format: int64
                        type: integer
                    required:
                    - step
                    type: object
                    x-kubernetes-validations:
                    - message: give from and until, or else discover
                      rule: has(self.from) == has(self.until) && has(self.from) != has(self.discover)
                    - message: "until is below from: swap them"
                      rule: "!has(self.from) || !has(self.until) || self.from <= self.until"
                    - message: "this makes more than 10,000,000 shards: raise step"
                      rule: "!has(self.from) || !has(self.until) || self.step < 1 || (self.from < 0 && self.until > 0 ? self.until / self.step - 10000000 <= self.from / self.step : (self.until - self.from - 1) / self.step < 10000000)"
                  uploaded:
                    description: >-
                      A long list that `batchrun run --items` puts in the store. Only that command
                      sets it.
                    properties:
                      hash:
                        description: The start of the SHA-256 of its shards' items.
                        maxLength: 64
                        type: string
                      shards:
                        minimum: 0.0
                        type: integer
                    required:
                    - hash
                    - shards
                    type: object
                  windows:
                    description: Half-open windows of time.
                    properties:
                      every:
                        description: >-
                          A number and one of `min`, `h`, `d`, `w`, `mo`, `y`. Days and longer follow the
                          zone's calendar.
                        maxLength: 16
                        type: string
                        x-kubernetes-validations:
                        - message: >-
                            write a number above 0 and one of min, h, d, w, mo, y (a bare m could be
                            minutes or months)
                          rule: self.matches('^([0-9]{1,7}(min|h|d|w|mo|y))$') && self.matches('[1-9]')
                      from:
                        description: |-
                          A date, a local time or an RFC 3339 time; or `scheduledTime`, `previousScheduledTime` or `businessDate`, with an
                          optional length as in `scheduledTime-2h`. A bare length (`-90d`) counts from the start of `businessDate`.
                        maxLength: 64
                        type: string
                        x-kubernetes-validations:
                        - message: >-
                            write "2026-01-01", "2026-01-01T06:00", "2026-01-01T06:00:00+08:00", a signed
                            length such as -90d, or scheduledTime, previousScheduledTime or businessDate with
                            an optional length, as in scheduledTime-2h
                          rule: >-
                            self.matches('^(([0-9]{4}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|([0-9]{2}(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)-02-29)(T([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]{1,9})?)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])?)?|[+-][0-9]{1,7}(min|h|d|w|mo|y)|(scheduledTime|previousScheduledTime|businessDate)([+-][0-9]{1,7}(min|h|d|w|mo|y))?)$')
                      timeZone:
                        description: >-
                          An IANA name, such as `Asia/Shanghai`. Required, but in a schedule, whose own
                          is the default.
                        maxLength: 64
                        type: string
                      until:
                        description: Written like `from`. The last window is clipped here.
                        maxLength: 64
                        type: string
                        x-kubernetes-validations:
                        - message: >-
                            write "2026-01-01", "2026-01-01T06:00", "2026-01-01T06:00:00+08:00", a signed
                            length such as -90d, or scheduledTime, previousScheduledTime or businessDate with
                            an optional length, as in scheduledTime-2h
                          rule: >-
                            self.matches('^(([0-9]{4}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|([0-9]{2}(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)-02-29)(T([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]{1,9})?)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])?)?|[+-][0-9]{1,7}(min|h|d|w|mo|y)|(scheduledTime|previousScheduledTime|businessDate)([+-][0-9]{1,7}(min|h|d|w|mo|y))?)$')
                    required:
                    - every
                    - from
                    - until
                    type: object
                    x-kubernetes-validations:
                    - message: set timeZone, such as UTC or Asia/Shanghai
                      rule: has(self.timeZone)
                type: object
                x-kubernetes-validations:
                - message: "the split cannot change: create a new BatchRun under another name"
                  rule: self == oldSelf
                - message: give exactly one of buckets, range, windows, items, discover and queue
                  rule: "[has(self.buckets), has(self.range), has(self.windows), has(self.items), has(self.discover), has(self.queue), has(self.uploaded)].exists_one(given, given)"
                - message: "format and batchSize are for what discover prints: remove them, or print the list with discover"
                  rule: has(self.discover) || !(has(self.format) || has(self.batchSize))
                - message: "an open queue has no subset: remove only"
                  rule: "!has(self.queue) || !has(self.only)"
              skips:
                description: >-
                  Add an entry to give up on failed or pending shards, so that the run can
                  succeed. Each `id` is acted on once.
                items:
                  properties:
                    by:
                      description: >-
                        Who asked. The command line sets it, and only your own user name is admitted.
                        Leave it out in Git.
                      type: string
                    id:
                      description: Any name that no earlier skip had.
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: give the entry a name, such as a ticket's
                        rule: size(self) > 0
                    reason:
                      description: Why, for the record.
                      maxLength: 200
                      type: string
                    shards:
                      description: IDs such as `"17,42"`, or `failed`.
                      maxLength: 16384
                      type: string
                      x-kubernetes-validations:
                      - message: write IDs in quotes, like "3,17-20", or failed
                        rule: self.matches('^(failed|( *[0-9]+ *(- *[0-9]+ *)?(,|$))+)$')
                  required:
                  - id
                  - shards
                  type: object
                maxItems: 50
                type: array
                x-kubernetes-list-map-keys:
                - id
                x-kubernetes-list-type: map
              suspend:
                default: false
                description: Running shards finish, no other starts, and the pods go.
                type: boolean
              taskContainer:
                description: The container that runs the task. Required when the template has several.
                maxLength: 63
                type: string
              template:
                description: |-
                  The workers' pod template. With no `command`, the task is the image's own. An edit replaces the pods, and
                  completed shards stay completed.
                properties:
                  metadata:
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        type: object
                      creationTimestamp:
                        format: date-time
                        type: string
                      deletionGracePeriodSeconds:
                        format: int64
                        type: integer
                      deletionTimestamp:
                        format: date-time
                        type: string
                      finalizers:
                        items:
                          type: string
                        type: array
                      generateName:
                        type: string
                      generation:
                        format: int64
                        type: integer
                      labels:
                        additionalProperties:
                          type: string
                        type: object
                      managedFields:
                        items:
                          properties:
                            apiVersion:
                              type: string
                            fieldsType:
                              type: string
                            fieldsV1:
                              type: object
                            manager:
                              type: string
                            operation:
                              type: string
                            subresource:
                              type: string
                            time:
                              format: date-time
                              type: string
                          type: object
                        type: array
                      name:
                        type: string
                      namespace:
                        type: string
                      ownerReferences:
                        items:
                          properties:
                            apiVersion:
                              type: string
                            blockOwnerDeletion:
                              type: boolean
                            controller:
                              type: boolean
                            kind:
                              type: string
                            name:
                              type: string
                            uid:
                              type: string
                          required:
                          - apiVersion
                          - kind
                          - name
                          - uid
                          type: object
                        type: array
                      resourceVersion:
                        type: string
                      selfLink:
                        type: string
                      uid:
                        type: string
                    type: object
                  spec:
                    properties:
                      activeDeadlineSeconds:
                        format: int64
                        type: integer
                      affinity:
                        properties:
                          nodeAffinity:
                            properties:
                              preferredDuringSchedulingIgnoredDuringExecution:
                                items:
                                  properties:
                                    preference:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchFields:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                      type: object
                                    weight:
                                      format: int32
                                      type: integer
                                  required:
                                  - preference
                                  - weight
                                  type: object
                                type: array
                              requiredDuringSchedulingIgnoredDuringExecution:
                                properties:
                                  nodeSelectorTerms:
                                    items:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchFields:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                      type: object
                                    type: array
                                required:
                                - nodeSelectorTerms
                                type: object
                            type: object
                          podAffinity:
                            properties:
                              preferredDuringSchedulingIgnoredDuringExecution:
                                items:
                                  properties:
                                    podAffinityTerm:
                                      properties:
                                        labelSelector:
                                          properties:
                                            matchExpressions:
                                              items:
                                                properties:
                                                  key:
                                                    type: string
                                                  operator:
                                                    type: string
                                                  values:
                                                    items:
                                                      type: string
                                                    type: array
                                                required:
                                                - key
                                                - operator
                                                type: object
                                              type: array
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              type: object
                                          type: object
                                        matchLabelKeys:
                                          items:
                                            type: string
                                          type: array
                                        mismatchLabelKeys:
                                          items:
                                            type: string
                                          type: array
                                        namespaceSelector:
                                          properties:
                                            matchExpressions:
                                              items:
                                                properties:
                                                  key:
                                                    type: string
                                                  operator:
                                                    type: string
                                                  values:
                                                    items:
                                                      type: string
                                                    type: array
                                                required:
                                                - key
                                                - operator
                                                type: object
                                              type: array
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              type: object
                                          type: object
                                        namespaces:
                                          items:
                                            type: string
                                          type: array
                                        topologyKey:
                                          type: string
                                      required:
                                      - topologyKey
                                      type: object
                                    weight:
                                      format: int32
                                      type: integer
                                  required:
                                  - podAffinityTerm
                                  - weight
                                  type: object
                                type: array
                              requiredDuringSchedulingIgnoredDuringExecution:
                                items:
                                  properties:
                                    labelSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    matchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    mismatchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    namespaceSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    namespaces:
                                      items:
                                        type: string
                                      type: array
                                    topologyKey:
                                      type: string
                                  required:
                                  - topologyKey
                                  type: object
                                type: array
                            type: object
                          podAntiAffinity:
                            properties:
                              preferredDuringSchedulingIgnoredDuringExecution:
                                items:
                                  properties:
                                    podAffinityTerm:
                                      properties:
                                        labelSelector:
                                          properties:
                                            matchExpressions:
                                              items:
                                                properties:
                                                  key:
                                                    type: string
                                                  operator:
                                                    type: string
                                                  values:
                                                    items:
                                                      type: string
                                                    type: array
                                                required:
                                                - key
                                                - operator
                                                type: object
                                              type: array
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              type: object
                                          type: object
                                        matchLabelKeys:
                                          items:
                                            type: string
                                          type: array
                                        mismatchLabelKeys:
                                          items:
                                            type: string
                                          type: array
                                        namespaceSelector:
                                          properties:
                                            matchExpressions:
                                              items:
                                                properties:
                                                  key:
                                                    type: string
                                                  operator:
                                                    type: string
                                                  values:
                                                    items:
                                                      type: string
                                                    type: array
                                                required:
                                                - key
                                                - operator
                                                type: object
                                              type: array
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              type: object
                                          type: object
                                        namespaces:
                                          items:
                                            type: string
                                          type: array
                                        topologyKey:
                                          type: string
                                      required:
                                      - topologyKey
                                      type: object
                                    weight:
                                      format: int32
                                      type: integer
                                  required:
                                  - podAffinityTerm
                                  - weight
                                  type: object
                                type: array
                              requiredDuringSchedulingIgnoredDuringExecution:
                                items:
                                  properties:
                                    labelSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    matchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    mismatchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    namespaceSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    namespaces:
                                      items:
                                        type: string
                                      type: array
                                    topologyKey:
                                      type: string
                                  required:
                                  - topologyKey
                                  type: object
                                type: array
                            type: object
                        type: object
                      automountServiceAccountToken:
                        type: boolean
                      containers:
                        items:
                          properties:
                            args:
                              items:
                                type: string
                              type: array
                            command:
                              items:
                                type: string
                              type: array
                            env:
                              items:
                                properties:
                                  name:
                                    type: string
                                  value:
                                    type: string
                                  valueFrom:
                                    properties:
                                      configMapKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        required:
                                        - key
                                        - name
                                        type: object
                                      fieldRef:
                                        properties:
                                          apiVersion:
                                            type: string
                                          fieldPath:
                                            type: string
                                        required:
                                        - fieldPath
                                        type: object
                                      resourceFieldRef:
                                        properties:
                                          containerName:
                                            type: string
                                          divisor:
                                            x-kubernetes-int-or-string: true
                                          resource:
                                            type: string
                                        required:
                                        - resource
                                        type: object
                                      secretKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        required:
                                        - key
                                        - name
                                        type: object
                                    type: object
                                required:
                                - name
                                type: object
                              type: array
                            envFrom:
                              items:
                                properties:
                                  configMapRef:
                                    properties:
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    required:
                                    - name
                                    type: object
                                  prefix:
                                    type: string
                                  secretRef:
                                    properties:
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    required:
                                    - name
                                    type: object
                                type: object
                              type: array
                            image:
                              type: string
                            imagePullPolicy:
                              type: string
                            lifecycle:
                              properties:
                                postStart:
                                  properties:
                                    exec:
                                      properties:
                                        command:
                                          items:
                                            type: string
                                          type: array
                                      type: object
                                    httpGet:
                                      properties:
                                        host:
                                          type: string
                                        httpHeaders:
                                          items:
                                            properties:
                                              name:
                                                type: string
                                              value:
                                                type: string
                                            required:
                                            - name
                                            - value
                                            type: object
                                          type: array
                                        path:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                        scheme:
                                          type: string
                                      required:
                                      - port
                                      type: object
                                    sleep:
                                      properties:
                                        seconds:
                                          format: int64
                                          type: integer
                                      required:
                                      - seconds
                                      type: object
                                    tcpSocket:
                                      properties:
                                        host:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                      required:
                                      - port
                                      type: object
                                  type: object
                                preStop:
                                  properties:
                                    exec:
                                      properties:
                                        command:
                                          items:
                                            type: string
                                          type: array
                                      type: object
                                    httpGet:
                                      properties:
                                        host:
                                          type: string
                                        httpHeaders:
                                          items:
                                            properties:
                                              name:
                                                type: string
                                              value:
                                                type: string
                                            required:
                                            - name
                                            - value
                                            type: object
                                          type: array
                                        path:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                        scheme:
                                          type: string
                                      required:
                                      - port
                                      type: object
                                    sleep:
                                      properties:
                                        seconds:
                                          format: int64
                                          type: integer
                                      required:
                                      - seconds
                                      type: object
                                    tcpSocket:
                                      properties:
                                        host:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                      required:
                                      - port
                                      type: object
                                  type: object
                                stopSignal:
                                  type: string
                              type: object
                            livenessProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  type: integer
                                grpc:
                                  properties:
                                    port:
                                      format: int32
                                      type: integer
                                    service:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                    scheme:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  type: integer
                                successThreshold:
                                  format: int32
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - port
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  type: integer
                              type: object
                            name:
                              maxLength: 63
                              type: string
                            ports:
                              items:
                                properties:
                                  containerPort:
                                    format: int32
                                    type: integer
                                  hostIP:
                                    type: string
                                  hostPort:
                                    format: int32
                                    type: integer
                                  name:
                                    type: string
                                  protocol:
                                    type: string
                                required:
                                - containerPort
                                type: object
                              type: array
                            readinessProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  type: integer
                                grpc:
                                  properties:
                                    port:
                                      format: int32
                                      type: integer
                                    service:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                    scheme:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  type: integer
                                successThreshold:
                                  format: int32
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - port
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  type: integer
                              type: object
                            resizePolicy:
                              items:
                                properties:
                                  resourceName:
                                    type: string
                                  restartPolicy:
                                    type: string
                                required:
                                - resourceName
                                - restartPolicy
                                type: object
                              type: array
                            resources:
                              properties:
                                claims:
                                  items:
                                    properties:
                                      name:
                                        type: string
                                      request:
                                        type: string
                                    required:
                                    - name
                                    type: object
                                  type: array
                                limits:
                                  additionalProperties:
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                requests:
                                  additionalProperties:
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: object
                              type: object
                            restartPolicy:
                              type: string
                            securityContext:
                              properties:
                                allowPrivilegeEscalation:
                                  type: boolean
                                appArmorProfile:
                                  properties:
                                    localhostProfile:
                                      type: string
                                    type:
                                      type: string
                                  required:
                                  - type
                                  type: object
                                capabilities:
                                  properties:
                                    add:
                                      items:
                                        type: string
                                      type: array
                                    drop:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                privileged:
                                  type: boolean
                                procMount:
                                  type: string
                                readOnlyRootFilesystem:
                                  type: boolean
                                runAsGroup:
                                  format: int64
                                  type: integer
                                runAsNonRoot:
                                  type: boolean
                                runAsUser:
                                  format: int64
                                  type: integer
                                seLinuxOptions:
                                  properties:
                                    level:
                                      type: string
                                    role:
                                      type: string
                                    type:
                                      type: string
                                    user:
                                      type: string
                                  type: object
                                seccompProfile:
                                  properties:
                                    localhostProfile:
                                      type: string
                                    type:
                                      type: string
                                  required:
                                  - type
                                  type: object
                                windowsOptions:
                                  properties:
                                    gmsaCredentialSpec:
                                      type: string
                                    gmsaCredentialSpecName:
                                      type: string
                                    hostProcess:
                                      type: boolean
                                    runAsUserName:
                                      type: string
                                  type: object
                              type: object
                            startupProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  type: integer
                                grpc:
                                  properties:
                                    port:
                                      format: int32
                                      type: integer
                                    service:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                    scheme:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  type: integer
                                successThreshold:
                                  format: int32
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - port
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  type: integer
                              type: object
                            stdin:
                              type: boolean
                            stdinOnce:
                              type: boolean
                            terminationMessagePath:
                              type: string
                            terminationMessagePolicy:
                              type: string
                            tty:
                              type: boolean
                            volumeDevices:
                              items:
                                properties:
                                  devicePath:
                                    type: string
                                  name:
                                    type: string
                                required:
                                - devicePath
                                - name
                                type: object
                              type: array
                            volumeMounts:
                              items:
                                properties:
                                  mountPath:
                                    type: string
                                  mountPropagation:
                                    type: string
                                  name:
                                    type: string
                                  readOnly:
                                    type: boolean
                                  recursiveReadOnly:
                                    type: string
                                  subPath:
                                    type: string
                                  subPathExpr:
                                    type: string
                                required:
                                - mountPath
                                - name
                                type: object
                              type: array
                            workingDir:
                              type: string
                          required:
                          - name
                          type: object
                        maxItems: 32
                        type: array
                      dnsConfig:
                        properties:
                          nameservers:
                            items:
                              type: string
                            type: array
                          options:
                            items:
                              properties:
                                name:
                                  type: string
                                value:
                                  type: string
                              type: object
                            type: array
                          searches:
                            items:
                              type: string
                            type: array
                        type: object
                      dnsPolicy:
                        type: string
                      enableServiceLinks:
                        type: boolean
                      ephemeralContainers:
                        items:
                          properties:
                            args:
                              items:
                                type: string
                              type: array
                            command:
                              items:
                                type: string
                              type: array
                            env:
                              items:
                                properties:
                                  name:
                                    type: string
                                  value:
                                    type: string
                                  valueFrom:
                                    properties:
                                      configMapKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        required:
                                        - key
                                        - name
                                        type: object
                                      fieldRef:
                                        properties:
                                          apiVersion:
                                            type: string
                                          fieldPath:
                                            type: string
                                        required:
                                        - fieldPath
                                        type: object
                                      resourceFieldRef:
                                        properties:
                                          containerName:
                                            type: string
                                          divisor:
                                            x-kubernetes-int-or-string: true
                                          resource:
                                            type: string
                                        required:
                                        - resource
                                        type: object
                                      secretKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        required:
                                        - key
                                        - name
                                        type: object
                                    type: object
                                required:
                                - name
                                type: object
                              type: array
                            envFrom:
                              items:
                                properties:
                                  configMapRef:
                                    properties:
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    required:
                                    - name
                                    type: object
                                  prefix:
                                    type: string
                                  secretRef:
                                    properties:
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    required:
                                    - name
                                    type: object
                                type: object
                              type: array
                            image:
                              type: string
                            imagePullPolicy:
                              type: string
                            lifecycle:
                              properties:
                                postStart:
                                  properties:
                                    exec:
                                      properties:
                                        command:
                                          items:
                                            type: string
                                          type: array
                                      type: object
                                    httpGet:
                                      properties:
                                        host:
                                          type: string
                                        httpHeaders:
                                          items:
                                            properties:
                                              name:
                                                type: string
                                              value:
                                                type: string
                                            required:
                                            - name
                                            - value
                                            type: object
                                          type: array
                                        path:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                        scheme:
                                          type: string
                                      required:
                                      - port
                                      type: object
                                    sleep:
                                      properties:
                                        seconds:
                                          format: int64
                                          type: integer
                                      required:
                                      - seconds
                                      type: object
                                    tcpSocket:
                                      properties:
                                        host:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                      required:
                                      - port
                                      type: object
                                  type: object
                                preStop:
                                  properties:
                                    exec:
                                      properties:
                                        command:
                                          items:
                                            type: string
                                          type: array
                                      type: object
                                    httpGet:
                                      properties:
                                        host:
                                          type: string
                                        httpHeaders:
                                          items:
                                            properties:
                                              name:
                                                type: string
                                              value:
                                                type: string
                                            required:
                                            - name
                                            - value
                                            type: object
                                          type: array
                                        path:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                        scheme:
                                          type: string
                                      required:
                                      - port
                                      type: object
                                    sleep:
                                      properties:
                                        seconds:
                                          format: int64
                                          type: integer
                                      required:
                                      - seconds
                                      type: object
                                    tcpSocket:
                                      properties:
                                        host:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                      required:
                                      - port
                                      type: object
                                  type: object
                                stopSignal:
                                  type: string
                              type: object
                            livenessProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  type: integer
                                grpc:
                                  properties:
                                    port:
                                      format: int32
                                      type: integer
                                    service:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                    scheme:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  type: integer
                                successThreshold:
                                  format: int32
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - port
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  type: integer
                              type: object
                            name:
                              type: string
                            ports:
                              items:
                                properties:
                                  containerPort:
                                    format: int32
                                    type: integer
                                  hostIP:
                                    type: string
                                  hostPort:
                                    format: int32
                                    type: integer
                                  name:
                                    type: string
                                  protocol:
                                    type: string
                                required:
                                - containerPort
                                type: object
                              type: array
                            readinessProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  type: integer
                                grpc:
                                  properties:
                                    port:
                                      format: int32
                                      type: integer
                                    service:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                    scheme:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  type: integer
                                successThreshold:
                                  format: int32
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - port
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  type: integer
                              type: object
                            resizePolicy:
                              items:
                                properties:
                                  resourceName:
                                    type: string
                                  restartPolicy:
                                    type: string
                                required:
                                - resourceName
                                - restartPolicy
                                type: object
                              type: array
                            resources:
                              properties:
                                claims:
                                  items:
                                    properties:
                                      name:
                                        type: string
                                      request:
                                        type: string
                                    required:
                                    - name
                                    type: object
                                  type: array
                                limits:
                                  additionalProperties:
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                requests:
                                  additionalProperties:
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: object
                              type: object
                            restartPolicy:
                              type: string
                            securityContext:
                              properties:
                                allowPrivilegeEscalation:
                                  type: boolean
                                appArmorProfile:
                                  properties:
                                    localhostProfile:
                                      type: string
                                    type:
                                      type: string
                                  required:
                                  - type
                                  type: object
                                capabilities:
                                  properties:
                                    add:
                                      items:
                                        type: string
                                      type: array
                                    drop:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                privileged:
                                  type: boolean
                                procMount:
                                  type: string
                                readOnlyRootFilesystem:
                                  type: boolean
                                runAsGroup:
                                  format: int64
                                  type: integer
                                runAsNonRoot:
                                  type: boolean
                                runAsUser:
                                  format: int64
                                  type: integer
                                seLinuxOptions:
                                  properties:
                                    level:
                                      type: string
                                    role:
                                      type: string
                                    type:
                                      type: string
                                    user:
                                      type: string
                                  type: object
                                seccompProfile:
                                  properties:
                                    localhostProfile:
                                      type: string
                                    type:
                                      type: string
                                  required:
                                  - type
                                  type: object
                                windowsOptions:
                                  properties:
                                    gmsaCredentialSpec:
                                      type: string
                                    gmsaCredentialSpecName:
                                      type: string
                                    hostProcess:
                                      type: boolean
                                    runAsUserName:
                                      type: string
                                  type: object
                              type: object
                            startupProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  type: integer
                                grpc:
                                  properties:
                                    port:
                                      format: int32
                                      type: integer
                                    service:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                    scheme:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  type: integer
                                successThreshold:
                                  format: int32
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - port
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  type: integer
                              type: object
                            stdin:
                              type: boolean
                            stdinOnce:
                              type: boolean
                            targetContainerName:
                              type: string
                            terminationMessagePath:
                              type: string
                            terminationMessagePolicy:
                              type: string
                            tty:
                              type: boolean
                            volumeDevices:
                              items:
                                properties:
                                  devicePath:
                                    type: string
                                  name:
                                    type: string
                                required:
                                - devicePath
                                - name
                                type: object
                              type: array
                            volumeMounts:
                              items:
                                properties:
                                  mountPath:
                                    type: string
                                  mountPropagation:
                                    type: string
                                  name:
                                    type: string
                                  readOnly:
                                    type: boolean
                                  recursiveReadOnly:
                                    type: string
                                  subPath:
                                    type: string
                                  subPathExpr:
                                    type: string
                                required:
                                - mountPath
                                - name
                                type: object
                              type: array
                            workingDir:
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                      hostAliases:
                        items:
                          properties:
                            hostnames:
                              items:
                                type: string
                              type: array
                            ip:
                              type: string
                          required:
                          - ip
                          type: object
                        type: array
                      hostIPC:
                        type: boolean
                      hostNetwork:
                        type: boolean
                      hostPID:
                        type: boolean
                      hostUsers:
                        type: boolean
                      hostname:
                        type: string
                      imagePullSecrets:
                        items:
                          properties:
                            name:
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                      initContainers:
                        items:
                          properties:
                            args:
                              items:
                                maxLength: 16384
                                type: string
                                x-kubernetes-validations:
                                - message: "an init container runs once for many shards, so it has no index: read BATCHRUN_SHARD or JOB_COMPLETION_INDEX in the task container's command"
                                  rule: self.indexOf('JOB_COMPLETION_INDEX') < 0
                              maxItems: 64
                              type: array
                            command:
                              items:
                                maxLength: 16384
                                type: string
                                x-kubernetes-validations:
                                - message: "an init container runs once for many shards, so it has no index: read BATCHRUN_SHARD or JOB_COMPLETION_INDEX in the task container's command"
                                  rule: self.indexOf('JOB_COMPLETION_INDEX') < 0
                              maxItems: 64
                              type: array
                            env:
                              items:
                                properties:
                                  name:
                                    type: string
                                  value:
                                    type: string
                                  valueFrom:
                                    properties:
                                      configMapKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        required:
                                        - key
                                        - name
                                        type: object
                                      fieldRef:
                                        properties:
                                          apiVersion:
                                            type: string
                                          fieldPath:
                                            maxLength: 400
                                            type: string
                                            x-kubernetes-validations:
                                            - message: "an init container runs once for many shards, so it has no index: read BATCHRUN_SHARD or JOB_COMPLETION_INDEX in the task container's command"
                                              rule: "!self.endsWith(\"job-completion-index']\")"
                                        required:
                                        - fieldPath
                                        type: object
                                      resourceFieldRef:
                                        properties:
                                          containerName:
                                            type: string
                                          divisor:
                                            x-kubernetes-int-or-string: true
                                          resource:
                                            type: string
                                        required:
                                        - resource
                                        type: object
                                      secretKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        required:
                                        - key
                                        - name
                                        type: object
                                    type: object
                                required:
                                - name
                                type: object
                              maxItems: 1024
                              type: array
                            envFrom:
                              items:
                                properties:
                                  configMapRef:
                                    properties:
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    required:
                                    - name
                                    type: object
                                  prefix:
                                    type: string
                                  secretRef:
                                    properties:
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    required:
                                    - name
                                    type: object
                                type: object
                              type: array
                            image:
                              type: string
                            imagePullPolicy:
                              type: string
                            lifecycle:
                              properties:
                                postStart:
                                  properties:
                                    exec:
                                      properties:
                                        command:
                                          items:
                                            type: string
                                          type: array
                                      type: object
                                    httpGet:
                                      properties:
                                        host:
                                          type: string
                                        httpHeaders:
                                          items:
                                            properties:
                                              name:
                                                type: string
                                              value:
                                                type: string
                                            required:
                                            - name
                                            - value
                                            type: object
                                          type: array
                                        path:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                        scheme:
                                          type: string
                                      required:
                                      - port
                                      type: object
                                    sleep:
                                      properties:
                                        seconds:
                                          format: int64
                                          type: integer
                                      required:
                                      - seconds
                                      type: object
                                    tcpSocket:
                                      properties:
                                        host:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                      required:
                                      - port
                                      type: object
                                  type: object
                                preStop:
                                  properties:
                                    exec:
                                      properties:
                                        command:
                                          items:
                                            type: string
                                          type: array
                                      type: object
                                    httpGet:
                                      properties:
                                        host:
                                          type: string
                                        httpHeaders:
                                          items:
                                            properties:
                                              name:
                                                type: string
                                              value:
                                                type: string
                                            required:
                                            - name
                                            - value
                                            type: object
                                          type: array
                                        path:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                        scheme:
                                          type: string
                                      required:
                                      - port
                                      type: object
                                    sleep:
                                      properties:
                                        seconds:
                                          format: int64
                                          type: integer
                                      required:
                                      - seconds
                                      type: object
                                    tcpSocket:
                                      properties:
                                        host:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                      required:
                                      - port
                                      type: object
                                  type: object
                                stopSignal:
                                  type: string
                              type: object
                            livenessProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  type: integer
                                grpc:
                                  properties:
                                    port:
                                      format: int32
                                      type: integer
                                    service:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                    scheme:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  type: integer
                                successThreshold:
                                  format: int32
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - port
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  type: integer
                              type: object
                            name:
                              type: string
                            ports:
                              items:
                                properties:
                                  containerPort:
                                    format: int32
                                    type: integer
                                  hostIP:
                                    type: string
                                  hostPort:
                                    format: int32
                                    type: integer
                                  name:
                                    type: string
                                  protocol:
                                    type: string
                                required:
                                - containerPort
                                type: object
                              type: array
                            readinessProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  type: integer
                                grpc:
                                  properties:
                                    port:
                                      format: int32
                                      type: integer
                                    service:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                    scheme:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  type: integer
                                successThreshold:
                                  format: int32
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - port
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  type: integer
                              type: object
                            resizePolicy:
                              items:
                                properties:
                                  resourceName:
                                    type: string
                                  restartPolicy:
                                    type: string
                                required:
                                - resourceName
                                - restartPolicy
                                type: object
                              type: array
                            resources:
                              properties:
                                claims:
                                  items:
                                    properties:
                                      name:
                                        type: string
                                      request:
                                        type: string
                                    required:
                                    - name
                                    type: object
                                  type: array
                                limits:
                                  additionalProperties:
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                requests:
                                  additionalProperties:
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: object
                              type: object
                            restartPolicy:
                              type: string
                            securityContext:
                              properties:
                                allowPrivilegeEscalation:
                                  type: boolean
                                appArmorProfile:
                                  properties:
                                    localhostProfile:
                                      type: string
                                    type:
                                      type: string
                                  required:
                                  - type
                                  type: object
                                capabilities:
                                  properties:
                                    add:
                                      items:
                                        type: string
                                      type: array
                                    drop:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                privileged:
                                  type: boolean
                                procMount:
                                  type: string
                                readOnlyRootFilesystem:
                                  type: boolean
                                runAsGroup:
                                  format: int64
                                  type: integer
                                runAsNonRoot:
                                  type: boolean
                                runAsUser:
                                  format: int64
                                  type: integer
                                seLinuxOptions:
                                  properties:
                                    level:
                                      type: string
                                    role:
                                      type: string
                                    type:
                                      type: string
                                    user:
                                      type: string
                                  type: object
                                seccompProfile:
                                  properties:
                                    localhostProfile:
                                      type: string
                                    type:
                                      type: string
                                  required:
                                  - type
                                  type: object
                                windowsOptions:
                                  properties:
                                    gmsaCredentialSpec:
                                      type: string
                                    gmsaCredentialSpecName:
                                      type: string
                                    hostProcess:
                                      type: boolean
                                    runAsUserName:
                                      type: string
                                  type: object
                              type: object
                            startupProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  type: integer
                                grpc:
                                  properties:
                                    port:
                                      format: int32
                                      type: integer
                                    service:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                    scheme:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  type: integer
                                successThreshold:
                                  format: int32
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - port
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  type: integer
                              type: object
                            stdin:
                              type: boolean
                            stdinOnce:
                              type: boolean
                            terminationMessagePath:
                              type: string
                            terminationMessagePolicy:
                              type: string
                            tty:
                              type: boolean
                            volumeDevices:
                              items:
                                properties:
                                  devicePath:
                                    type: string
                                  name:
                                    type: string
                                required:
                                - devicePath
                                - name
                                type: object
                              type: array
                            volumeMounts:
                              items:
                                properties:
                                  mountPath:
                                    type: string
                                  mountPropagation:
                                    type: string
                                  name:
                                    type: string
                                  readOnly:
                                    type: boolean
                                  recursiveReadOnly:
                                    type: string
                                  subPath:
                                    type: string
                                  subPathExpr:
                                    type: string
                                required:
                                - mountPath
                                - name
                                type: object
                              type: array
                            workingDir:
                              type: string
                          required:
                          - name
                          type: object
                        maxItems: 16
                        type: array
                      nodeName:
                        type: string
                      nodeSelector:
                        additionalProperties:
                          type: string
                        type: object
                      os:
                        properties:
                          name:
                            type: string
                        required:
                        - name
                        type: object
                      overhead:
                        additionalProperties:
                          x-kubernetes-preserve-unknown-fields: true
                        type: object
                      preemptionPolicy:
                        type: string
                      priority:
                        format: int32
                        type: integer
                      priorityClassName:
                        type: string
                      readinessGates:
                        items:
                          properties:
                            conditionType:
                              type: string
                          required:
                          - conditionType
                          type: object
                        type: array
                      resourceClaims:
                        items:
                          properties:
                            name:
                              type: string
                            resourceClaimName:
                              type: string
                            resourceClaimTemplateName:
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                      resources:
                        properties:
                          claims:
                            items:
                              properties:
                                name:
                                  type: string
                                request:
                                  type: string
                              required:
                              - name
                              type: object
                            type: array
                          limits:
                            additionalProperties:
                              x-kubernetes-preserve-unknown-fields: true
                            type: object
                          requests:
                            additionalProperties:
                              x-kubernetes-preserve-unknown-fields: true
                            type: object
                        type: object
                      restartPolicy:
                        type: string
                      runtimeClassName:
                        type: string
                      schedulerName:
                        type: string
                      schedulingGates:
                        items:
                          properties:
                            name:
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                      securityContext:
                        properties:
                          appArmorProfile:
                            properties:
                              localhostProfile:
                                type: string
                              type:
                                type: string
                            required:
                            - type
                            type: object
                          fsGroup:
                            format: int64
                            type: integer
                          fsGroupChangePolicy:
                            type: string
                          runAsGroup:
                            format: int64
                            type: integer
                          runAsNonRoot:
                            type: boolean
                          runAsUser:
                            format: int64
                            type: integer
                          seLinuxChangePolicy:
                            type: string
                          seLinuxOptions:
                            properties:
                              level:
                                type: string
                              role:
                                type: string
                              type:
                                type: string
                              user:
                                type: string
                            type: object
                          seccompProfile:
                            properties:
                              localhostProfile:
                                type: string
                              type:
                                type: string
                            required:
                            - type
                            type: object
                          supplementalGroups:
                            items:
                              format: int64
                              type: integer
                            type: array
                          supplementalGroupsPolicy:
                            type: string
                          sysctls:
                            items:
                              properties:
                                name:
                                  type: string
                                value:
                                  type: string
                              required:
                              - name
                              - value
                              type: object
                            type: array
                          windowsOptions:
                            properties:
                              gmsaCredentialSpec:
                                type: string
                              gmsaCredentialSpecName:
                                type: string
                              hostProcess:
                                type: boolean
                              runAsUserName:
                                type: string
                            type: object
                        type: object
                      serviceAccount:
                        type: string
                      serviceAccountName:
                        type: string
                      setHostnameAsFQDN:
                        type: boolean
                      shareProcessNamespace:
                        type: boolean
                      subdomain:
                        type: string
                      terminationGracePeriodSeconds:
                        format: int64
                        type: integer
                      tolerations:
                        items:
                          properties:
                            effect:
                              type: string
                            key:
                              type: string
                            operator:
                              type: string
                            tolerationSeconds:
                              format: int64
                              type: integer
                            value:
                              type: string
                          type: object
                        type: array
                      topologySpreadConstraints:
                        items:
                          properties:
                            labelSelector:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                            matchLabelKeys:
                              items:
                                type: string
                              type: array
                            maxSkew:
                              format: int32
                              type: integer
                            minDomains:
                              format: int32
                              type: integer
                            nodeAffinityPolicy:
                              type: string
                            nodeTaintsPolicy:
                              type: string
                            topologyKey:
                              type: string
                            whenUnsatisfiable:
                              type: string
                          required:
                          - maxSkew
                          - topologyKey
                          - whenUnsatisfiable
                          type: object
                        type: array
                      volumes:
                        items:
                          properties:
                            awsElasticBlockStore:
                              properties:
                                fsType:
                                  type: string
                                partition:
                                  format: int32
                                  type: integer
                                readOnly:
                                  type: boolean
                                volumeID:
                                  type: string
                              required:
                              - volumeID
                              type: object
                            azureDisk:
                              properties:
                                cachingMode:
                                  type: string
                                diskName:
                                  type: string
                                diskURI:
                                  type: string
                                fsType:
                                  type: string
                                kind:
                                  type: string
                                readOnly:
                                  type: boolean
                              required:
                              - diskName
                              - diskURI
                              type: object
                            azureFile:
                              properties:
                                readOnly:
                                  type: boolean
                                secretName:
                                  type: string
                                shareName:
                                  type: string
                              required:
                              - secretName
                              - shareName
                              type: object
                            cephfs:
                              properties:
                                monitors:
                                  items:
                                    type: string
                                  type: array
                                path:
                                  type: string
                                readOnly:
                                  type: boolean
                                secretFile:
                                  type: string
                                secretRef:
                                  properties:
                                    name:
                                      type: string
                                  required:
                                  - name
                                  type: object
                                user:
                                  type: string
                              required:
                              - monitors
                              type: object
                            cinder:
                              properties:
                                fsType:
                                  type: string
                                readOnly:
                                  type: boolean
                                secretRef:
                                  properties:
                                    name:
                                      type: string
                                  required:
                                  - name
                                  type: object
                                volumeID:
                                  type: string
                              required:
                              - volumeID
                              type: object
                            configMap:
                              properties:
                                defaultMode:
                                  format: int32
                                  type: integer
                                items:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      mode:
                                        format: int32
                                        type: integer
                                      path:
                                        type: string
                                    required:
                                    - key
                                    - path
                                    type: object
                                  type: array
                                name:
                                  type: string
                                optional:
                                  type: boolean
                              required:
                              - name
                              type: object
                            csi:
                              properties:
                                driver:
                                  type: string
                                fsType:
                                  type: string
                                nodePublishSecretRef:
                                  properties:
                                    name:
                                      type: string
                                  required:
                                  - name
                                  type: object
                                readOnly:
                                  type: boolean
                                volumeAttributes:
                                  additionalProperties:
                                    type: string
                                  type: object
                              required:
                              - driver
                              type: object
                            downwardAPI:
                              properties:
                                defaultMode:
                                  format: int32
                                  type: integer
                                items:
                                  items:
                                    properties:
                                      fieldRef:
                                        properties:
                                          apiVersion:
                                            type: string
                                          fieldPath:
                                            type: string
                                        required:
                                        - fieldPath
                                        type: object
                                      mode:
                                        format: int32
                                        type: integer
                                      path:
                                        type: string
                                      resourceFieldRef:
                                        properties:
                                          containerName:
                                            type: string
                                          divisor:
                                            x-kubernetes-int-or-string: true
                                          resource:
                                            type: string
                                        required:
                                        - resource
                                        type: object
                                    required:
                                    - path
                                    type: object
                                  type: array
                              type: object
                            emptyDir:
                              properties:
                                medium:
                                  type: string
                                sizeLimit:
                                  x-kubernetes-int-or-string: true
                              type: object
                            ephemeral:
                              properties:
                                volumeClaimTemplate:
                                  properties:
                                    metadata:
                                      properties:
                                        annotations:
                                          additionalProperties:
                                            type: string
                                          type: object
                                        creationTimestamp:
                                          format: date-time
                                          type: string
                                        deletionGracePeriodSeconds:
                                          format: int64
                                          type: integer
                                        deletionTimestamp:
                                          format: date-time
                                          type: string
                                        finalizers:
                                          items:
                                            type: string
                                          type: array
                                        generateName:
                                          type: string
                                        generation:
                                          format: int64
                                          type: integer
                                        labels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                        managedFields:
                                          items:
                                            properties:
                                              apiVersion:
                                                type: string
                                              fieldsType:
                                                type: string
                                              fieldsV1:
                                                type: object
                                              manager:
                                                type: string
                                              operation:
                                                type: string
                                              subresource:
                                                type: string
                                              time:
                                                format: date-time
                                                type: string
                                            type: object
                                          type: array
                                        name:
                                          type: string
                                        namespace:
                                          type: string
                                        ownerReferences:
                                          items:
                                            properties:
                                              apiVersion:
                                                type: string
                                              blockOwnerDeletion:
                                                type: boolean
                                              controller:
                                                type: boolean
                                              kind:
                                                type: string
                                              name:
                                                type: string
                                              uid:
                                                type: string
                                            required:
                                            - apiVersion
                                            - kind
                                            - name
                                            - uid
                                            type: object
                                          type: array
                                        resourceVersion:
                                          type: string
                                        selfLink:
                                          type: string
                                        uid:
                                          type: string
                                      type: object
                                    spec:
                                      properties:
                                        accessModes:
                                          items:
                                            type: string
                                          type: array
                                        dataSource:
                                          properties:
                                            apiGroup:
                                              type: string
                                            kind:
                                              type: string
                                            name:
                                              type: string
                                          required:
                                          - kind
                                          - name
                                          type: object
                                        dataSourceRef:
                                          properties:
                                            apiGroup:
                                              type: string
                                            kind:
                                              type: string
                                            name:
                                              type: string
                                            namespace:
                                              type: string
                                          required:
                                          - kind
                                          - name
                                          type: object
                                        resources:
                                          properties:
                                            limits:
                                              additionalProperties:
                                                x-kubernetes-preserve-unknown-fields: true
                                              type: object
                                            requests:
                                              additionalProperties:
                                                x-kubernetes-preserve-unknown-fields: true
                                              type: object
                                          type: object
                                        selector:
                                          properties:
                                            matchExpressions:
                                              items:
                                                properties:
                                                  key:
                                                    type: string
                                                  operator:
                                                    type: string
                                                  values:
                                                    items:
                                                      type: string
                                                    type: array
                                                required:
                                                - key
                                                - operator
                                                type: object
                                              type: array
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              type: object
                                          type: object
                                        storageClassName:
                                          type: string
                                        volumeAttributesClassName:
                                          type: string
                                        volumeMode:
                                          type: string
                                        volumeName:
                                          type: string
                                      type: object
                                  required:
                                  - spec
                                  type: object
                              type: object
                            fc:
                              properties:
                                fsType:
                                  type: string
                                lun:
                                  format: int32
                                  type: integer
                                readOnly:
                                  type: boolean
                                targetWWNs:
                                  items:
                                    type: string
                                  type: array
                                wwids:
                                  items:
                                    type: string
                                  type: array
                              type: object
                            flexVolume:
                              properties:
                                driver:
                                  type: string
                                fsType:
                                  type: string
                                options:
                                  additionalProperties:
                                    type: string
                                  type: object
                                readOnly:
                                  type: boolean
                                secretRef:
                                  properties:
                                    name:
                                      type: string
                                  required:
                                  - name
                                  type: object
                              required:
                              - driver
                              type: object
                            flocker:
                              properties:
                                datasetName:
                                  type: string
                                datasetUUID:
                                  type: string
                              type: object
                            gcePersistentDisk:
                              properties:
                                fsType:
                                  type: string
                                partition:
                                  format: int32
                                  type: integer
                                pdName:
                                  type: string
                                readOnly:
                                  type: boolean
                              required:
                              - pdName
                              type: object
                            gitRepo:
                              properties:
                                directory:
                                  type: string
                                repository:
                                  type: string
                                revision:
                                  type: string
                              required:
                              - repository
                              type: object
                            glusterfs:
                              properties:
                                endpoints:
                                  type: string
                                path:
                                  type: string
                                readOnly:
                                  type: boolean
                              required:
                              - endpoints
                              - path
                              type: object
                            hostPath:
                              properties:
                                path:
                                  type: string
                                type:
                                  type: string
                              required:
                              - path
                              type: object
                            image:
                              properties:
                                pullPolicy:
                                  type: string
                                reference:
                                  type: string
                              type: object
                            iscsi:
                              properties:
                                chapAuthDiscovery:
                                  type: boolean
                                chapAuthSession:
                                  type: boolean
                                fsType:
                                  type: string
                                initiatorName:
                                  type: string
                                iqn:
                                  type: string
                                iscsiInterface:
                                  type: string
                                lun:
                                  format: int32
                                  type: integer
                                portals:
                                  items:
                                    type: string
                                  type: array
                                readOnly:
                                  type: boolean
                                secretRef:
                                  properties:
                                    name:
                                      type: string
                                  required:
                                  - name
                                  type: object
                                targetPortal:
                                  type: string
                              required:
                              - iqn
                              - lun
                              - targetPortal
                              type: object
                            name:
                              type: string
                            nfs:
                              properties:
                                path:
                                  type: string
                                readOnly:
                                  type: boolean
                                server:
                                  type: string
                              required:
                              - path
                              - server
                              type: object
                            persistentVolumeClaim:
                              properties:
                                claimName:
                                  type: string
                                readOnly:
                                  type: boolean
                              required:
                              - claimName
                              type: object
                            photonPersistentDisk:
                              properties:
                                fsType:
                                  type: string
                                pdID:
                                  type: string
                              required:
                              - pdID
                              type: object
                            portworxVolume:
                              properties:
                                fsType:
                                  type: string
                                readOnly:
                                  type: boolean
                                volumeID:
                                  type: string
                              required:
                              - volumeID
                              type: object
                            projected:
                              properties:
                                defaultMode:
                                  format: int32
                                  type: integer
                                sources:
                                  items:
                                    properties:
                                      clusterTrustBundle:
                                        properties:
                                          labelSelector:
                                            properties:
                                              matchExpressions:
                                                items:
                                                  properties:
                                                    key:
                                                      type: string
                                                    operator:
                                                      type: string
                                                    values:
                                                      items:
                                                        type: string
                                                      type: array
                                                  required:
                                                  - key
                                                  - operator
                                                  type: object
                                                type: array
                                              matchLabels:
                                                additionalProperties:
                                                  type: string
                                                type: object
                                            type: object
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                          path:
                                            type: string
                                          signerName:
                                            type: string
                                        required:
                                        - path
                                        type: object
                                      configMap:
                                        properties:
                                          items:
                                            items:
                                              properties:
                                                key:
                                                  type: string
                                                mode:
                                                  format: int32
                                                  type: integer
                                                path:
                                                  type: string
                                              required:
                                              - key
                                              - path
                                              type: object
                                            type: array
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        required:
                                        - name
                                        type: object
                                      downwardAPI:
                                        properties:
                                          items:
                                            items:
                                              properties:
                                                fieldRef:
                                                  properties:
                                                    apiVersion:
                                                      type: string
                                                    fieldPath:
                                                      type: string
                                                  required:
                                                  - fieldPath
                                                  type: object
                                                mode:
                                                  format: int32
                                                  type: integer
                                                path:
                                                  type: string
                                                resourceFieldRef:
                                                  properties:
                                                    containerName:
                                                      type: string
                                                    divisor:
                                                      x-kubernetes-int-or-string: true
                                                    resource:
                                                      type: string
                                                  required:
                                                  - resource
                                                  type: object
                                              required:
                                              - path
                                              type: object
                                            type: array
                                        type: object
                                      secret:
                                        properties:
                                          items:
                                            items:
                                              properties:
                                                key:
                                                  type: string
                                                mode:
                                                  format: int32
                                                  type: integer
                                                path:
                                                  type: string
                                              required:
                                              - key
                                              - path
                                              type: object
                                            type: array
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        required:
                                        - name
                                        type: object
                                      serviceAccountToken:
                                        properties:
                                          audience:
                                            type: string
                                          expirationSeconds:
                                            format: int64
                                            type: integer
                                          path:
                                            type: string
                                        required:
                                        - path
                                        type: object
                                    type: object
                                  type: array
                              type: object
                            quobyte:
                              properties:
                                group:
                                  type: string
                                readOnly:
                                  type: boolean
                                registry:
                                  type: string
                                tenant:
                                  type: string
                                user:
                                  type: string
                                volume:
                                  type: string
                              required:
                              - registry
                              - volume
                              type: object
                            rbd:
                              properties:
                                fsType:
                                  type: string
                                image:
                                  type: string
                                keyring:
                                  type: string
                                monitors:
                                  items:
                                    type: string
                                  type: array
                                pool:
                                  type: string
                                readOnly:
                                  type: boolean
                                secretRef:
                                  properties:
                                    name:
                                      type: string
                                  required:
                                  - name
                                  type: object
                                user:
                                  type: string
                              required:
                              - image
                              - monitors
                              type: object
                            scaleIO:
                              properties:
                                fsType:
                                  type: string
                                gateway:
                                  type: string
                                protectionDomain:
                                  type: string
                                readOnly:
                                  type: boolean
                                secretRef:
                                  properties:
                                    name:
                                      type: string
                                  required:
                                  - name
                                  type: object
                                sslEnabled:
                                  type: boolean
                                storageMode:
                                  type: string
                                storagePool:
                                  type: string
                                system:
                                  type: string
                                volumeName:
                                  type: string
                              required:
                              - gateway
                              - secretRef
                              - system
                              type: object
                            secret:
                              properties:
                                defaultMode:
                                  format: int32
                                  type: integer
                                items:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      mode:
                                        format: int32
                                        type: integer
                                      path:
                                        type: string
                                    required:
                                    - key
                                    - path
                                    type: object
                                  type: array
                                optional:
                                  type: boolean
                                secretName:
                                  type: string
                              type: object
                            storageos:
                              properties:
                                fsType:
                                  type: string
                                readOnly:
                                  type: boolean
                                secretRef:
                                  properties:
                                    name:
                                      type: string
                                  required:
                                  - name
                                  type: object
                                volumeName:
                                  type: string
                                volumeNamespace:
                                  type: string
                              type: object
                            vsphereVolume:
                              properties:
                                fsType:
                                  type: string
                                storagePolicyID:
                                  type: string
                                storagePolicyName:
                                  type: string
                                volumePath:
                                  type: string
                              required:
                              - volumePath
                              type: object
                          required:
                          - name
                          type: object
                        type: array
                    required:
                    - containers
                    type: object
                    x-kubernetes-validations:
                    - message: "activeDeadlineSeconds would end a pod that runs many shards: write spec.shardTimeout or spec.deadline"
                      rule: "!has(self.activeDeadlineSeconds)"
                type: object
              toleratedFailures:
                description: |-
                  A count, or a share of the shards such as `"0.5%"`. With no more failed shards than this, `hooks.after` runs and
                  the run succeeds. They can still be rerun.
                maxLength: 16
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: write a count up to 9,999, or a share of the shards like "0.5%"
                  rule: string(self).matches('^([0-9]{1,4}|([0-9]{1,2}([.][0-9]{1,6})?|100)%)$')
              ttlSecondsAfterFinished:
                description: Deletes the run this long after it has ended, unless Argo CD or Flux tracks it.
                format: int64
                type: integer
                x-kubernetes-validations:
                - message: set it between 0 and 2,147,483,647
                  rule: self >= 0 && self <= 2147483647
              workers:
                default:
                  assignment: Pull
                  max: 4
                  slots: 1
                description: How many shards run at once, and where.
                properties:
                  assignment:
                    default: Pull
                    description: |-
                      With `Pull` a free slot takes the next shard. `Average`, `Odevity` and `Rotate` give each worker a fixed share,
                      as ElasticJob does. The others give a whole run to one of a schedule's warm workers.
                    enum:
                    - Pull
                    - Average
                    - Odevity
                    - Rotate
                    - RoundRobin
                    - Random
                    - Weighted
                    type: string
                  max:
                    default: 4
                    description: Most pods, 0 to 1,000. `kubectl scale` sets it.
                    format: int64
                    type: integer
                    x-kubernetes-validations:
                    - message: set max between 0 and 1,000
                      rule: self >= 0 && self <= 1000
                  onEviction:
                    description: |-
                      When a pod is stopped, its tasks may `Finish` within the grace period, which is the default. With `Signal` they
                      get SIGTERM at once, as in a Job.
                    enum:
                    - Finish
                    - Signal
                    type: string
                  rate:
                    description: >-
                      Most starts of this run's shards, retries included, such as `5/s`, `30/min` or
                      `100/h`.
                    maxLength: 16
                    type: string
                    x-kubernetes-validations:
                    - message: write a whole number and /s, /min or /h, like 5/s, up to 10000/s
                      rule: >-
                        self.matches('^(([1-9][0-9]{0,3}|10000)/s|[1-9][0-9]{0,4}/min|[1-9][0-9]{0,6}/h)$')
                  slots:
                    default: 1
                    description: >-
                      Shards at once in one pod, 1 to 128, or `auto` for one per CPU that the
                      container may use.
                    maxLength: 16
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: set slots between 1 and 128, or to auto
                      rule: string(self).matches('^(auto|[1-9][0-9]?|1[01][0-9]|12[0-8])$')
                type: object
            required:
            - template
            type: object
            x-kubernetes-validations:
            - message: "a signed bound in shards.windows counts from businessDate: set that too"
              rule: >-
                has(self.businessDate) || !has(self.shards.windows) ||
                !(self.shards.windows.from.matches('^[+-]') || self.shards.windows.until.matches('^[+-]'))
            - message: "a bound in shards.windows counts from businessDate: set that too"
              rule: >-
                has(self.businessDate) || !has(self.shards.windows) ||
                !(self.shards.windows.from.startsWith('businessDate') ||
                self.shards.windows.until.startsWith('businessDate'))
            - message: "a bound in shards.windows counts from scheduledTime: set that too"
              rule: >-
                has(self.scheduledTime) || !has(self.shards.windows) ||
                !(self.shards.windows.from.startsWith('scheduledTime') ||
                self.shards.windows.until.startsWith('scheduledTime'))
            - message: "a bound in shards.windows counts from previousScheduledTime: set that too"
              rule: >-
                has(self.previousScheduledTime) || !has(self.shards.windows) ||
                !(self.shards.windows.from.startsWith('previousScheduledTime') ||
                self.shards.windows.until.startsWith('previousScheduledTime'))
            - message: "businessDate cannot change: create a new BatchRun under another name"
              rule: >-
                has(self.businessDate) == has(oldSelf.businessDate) && (!has(self.businessDate)
                || self.businessDate == oldSelf.businessDate || self.businessDate ==
                oldSelf.businessDate + 'T00:00:00Z' || oldSelf.businessDate == self.businessDate +
                'T00:00:00Z')
            - message: "previousBusinessDate cannot change: create a new BatchRun under another name"
              rule: >-
                has(self.previousBusinessDate) == has(oldSelf.previousBusinessDate) &&
                (!has(self.previousBusinessDate) || self.previousBusinessDate ==
                oldSelf.previousBusinessDate || self.previousBusinessDate == oldSelf.previousBusinessDate + 'T00:00:00Z'
                || oldSelf.previousBusinessDate == self.previousBusinessDate + 'T00:00:00Z')
            - message: "scheduledTime cannot change: create a new BatchRun under another name"
              rule: >-
                has(self.scheduledTime) == has(oldSelf.scheduledTime) &&
                (!has(self.scheduledTime) || self.scheduledTime == oldSelf.scheduledTime || self.scheduledTime ==
                oldSelf.scheduledTime + 'T00:00:00Z' || oldSelf.scheduledTime == self.scheduledTime +
                'T00:00:00Z')
            - message: "previousScheduledTime cannot change: create a new BatchRun under another name"
              rule: >-
                has(self.previousScheduledTime) == has(oldSelf.previousScheduledTime) &&
                (!has(self.previousScheduledTime) || self.previousScheduledTime ==
                oldSelf.previousScheduledTime || self.previousScheduledTime == oldSelf.previousScheduledTime +
                'T00:00:00Z' || oldSelf.previousScheduledTime == self.previousScheduledTime +
                'T00:00:00Z')
            - message: "an open queue has no shares: remove workers.assignment"
              rule: "!has(self.shards.queue) || self.workers.assignment == 'Pull'"
            - message: "only an open queue can be closed: remove closed"
              rule: has(self.shards.queue) || !self.closed
            - message: >-
                set taskContainer to the name of the container in template.spec.containers that
                runs the task
              rule: "!(has(self.template.spec) && size(self.template.spec.containers) > 0) || (has(self.taskContainer) ? self.template.spec.containers.exists(c, c.name == self.taskContainer) : size(self.template.spec.containers) == 1)"
            - message: add the task's container to template.spec.containers
              rule: has(self.template.spec) && size(self.template.spec.containers) > 0
            - message: "orderFrom needs order: LongestFirst"
              rule: "!has(self.orderFrom) || (has(self.order) && self.order == 'LongestFirst')"
            - message: "an open queue's items start as they come: remove order"
              rule: "!has(self.shards.queue) || !has(self.order)"
          status:
            default:
              observedGeneration: -1
            description: How far the run has come.
            properties:
              completedShards:
                description: Exactly the shards that completed, such as `0-16,18-127`.
                type: string
              completionTime:
                description: When the run succeeded or failed.
                format: date-time
                type: string
              conditions:
                description: |-
                  `Complete`, `Failed`, `Finished`, `Ready`, `Reconciling`, `Stalled`, `Blocked`, `Suspended`, `Late`, and for an
                  open queue `ItemsLost` and `InvalidNodes`.
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              discoveredItems:
                description: |-
                  What `shards.discover` listed, up to 10,000 items and 256 KiB. Shard 0 is the first. For
                  `shards.range.discover`, the bounds.
                items:
                  type: string
                type: array
              duration:
                description: From the start to the end, such as `12m 5s`.
                type: string
              estimatedCompletionTime:
                description: When the last shard will end at the pace so far.
                format: date-time
                type: string
              failedAttempts:
                description: >-
                  How many attempts of shards have been charged as failures, since the start or
                  the latest rerun.
                minimum: 0.0
                type: integer
              failedShards:
                description: Exactly the shards that ran out of attempts and have not been rerun or skipped.
                type: string
              failures:
                description: Failed shards and hooks, grouped by cause.
                items:
                  properties:
                    count:
                      description: How many shards failed so, where `shards` lists only some of them.
                      minimum: 0.0
                      type: integer
                    exitCode:
                      description: As Kubernetes reports it, so 128 plus the number of a signal.
                      format: int32
                      type: integer
                    exitedSidecar:
                      description: Another container of that pod that had exited, which is the likely cause.
                      type: string
                    hook:
                      description: The hook that failed so.
                      type: string
                    message:
                      description: The task's own `message=`, else what the worker knows.
                      type: string
                    reason:
                      description: |-
                        `ExitCode`, `Signal`, `Timeout`, `IdleTimeout`, `OutOfMemory`, `Evicted`, `ProbeFailed`, `WorkerLost`,
                        `StartError`, `HttpStatus`, `HttpError`, `InvalidList`, `ItemLost`, `ResultTooLarge` or `Other`.
                      type: string
                    shards:
                      description: The shards that failed so. A very long list keeps its lowest IDs.
                      type: string
                    signal:
                      description: The number of the signal that ended the task.
                      format: int32
                      type: integer
                    worker:
                      description: One pod where it happened.
                      type: string
                  required:
                  - reason
                  type: object
                type: array
              hooks:
                additionalProperties:
                  enum:
                  - Succeeded
                  - Failed
                  type: string
                description: "`Succeeded` or `Failed` for each hook that has ended, and for `discover`."
                type: object
              image:
                description: What was read of the task's image, if the template has no `command`.
                properties:
                  commands:
                    additionalProperties:
                      properties:
                        cmd:
                          description: Its CMD, which the container's `args` replace.
                          items:
                            type: string
                          type: array
                        entrypoint:
                          description: Its ENTRYPOINT.
                          items:
                            type: string
                          type: array
                      type: object
                    description: What the image starts, by CPU architecture.
                    type: object
                  image:
                    description: The image that the pods run, with the digest that was read.
                    type: string
                  revision:
                    description: The revision of the template that it was read for.
                    type: string
                required:
                - commands
                - image
                - revision
                type: object
              inexactTotals:
                description: >-
                  Totals that are left out because they overflowed or were not integers; `*` when
                  there were over 32 names.
                items:
                  type: string
                type: array
              observedGeneration:
                description: >-
                  The `metadata.generation` that this status answers; -1 until the operator has
                  seen the run.
                format: int64
                type: integer
              phase:
                description: The run's state in one word.
                enum:
                - Pending
                - Running
                - Suspended
                - Succeeded
                - Failed
                type: string
              progress:
                description: Completed shards out of all.
                type: string
              queue:
                description: The operator's bookmark in ZooKeeper, and an open queue's ways in.
                properties:
                  aborted:
                    description: A shard has exited with one of `retry.abortExitCodes`.
                    type: boolean
                  accepted:
                    description: How many items it has accepted.
                    minimum: 0.0
                    type: integer
                  buildTime:
                    description: When the queue was built.
                    format: date-time
                    type: string
                  closed:
                    description: It is closed, and `accepted` is final.
                    type: boolean
                  failure:
                    description: Why the run has failed, or will have once `onFailure` has run.
                    enum:
                    - ShardsFailed
                    - MaxFailedShardsExceeded
                    - MaxFailedAttemptsExceeded
                    - Aborted
                    - DeadlineExceeded
                    - HookFailed
                    type: string
                  folded:
                    description: The last batch of results that this status includes.
                    minimum: 0.0
                    type: integer
                  generation:
                    description: Rises with each queue that is built. It is the high bits of the fencing token.
                    minimum: 0.0
                    type: integer
                  intakePath:
                    description: The znode that its Curator producers put into.
                    type: string
                  lossTime:
                    description: When ZooKeeper was last found to have lost items.
                    format: date-time
                    type: string
                  rebuilt:
                    description: The queue replaces one that was lost.
                    type: boolean
                  since:
                    description: >-
                      When the run started, or was last rerun or resumed. `deadline` counts from
                      here. Not set while it is suspended.
                    format: date-time
                    type: string
                  stage:
                    description: "What the queue holds: a hook, or the shards."
                    enum:
                    - Before
                    - Discover
                    - Shards
                    - After
                    - OnFailure
                    type: string
                  tree:
                    description: The queue's znode, while there is one.
                    type: string
                  url:
                    description: Where an open queue's producers post items.
                    type: string
                type: object
              reruns:
                description: The reruns that have been acted on.
                items:
                  properties:
                    by:
                      description: The user who asked, or else the field manager that wrote the entry.
                      type: string
                    count:
                      description: How many shards it applied to.
                      minimum: 0.0
                      type: integer
                    id:
                      type: string
                    message:
                      description: Which of the named shards it did not apply to, or why it was rejected.
                      type: string
                    reason:
                      description: A skip's reason.
                      type: string
                    rejected:
                      description: The entry is malformed, so nothing was done. It is acted on once it is mended.
                      type: boolean
                    time:
                      description: >-
                        Time is a wrapper around time.Time which supports correct marshaling to YAML
                        and JSON.  Wrappers are provided for many of the factory methods that the time
                        package offers.
                      format: date-time
                      type: string
                  required:
                  - count
                  - id
                  - time
                  type: object
                type: array
              retrying:
                description: The shards, or the hook, that have failed an attempt and have another to come.
                properties:
                  count:
                    description: How many. They are also counted as pending or running.
                    minimum: 0.0
                    type: integer
                  lastFailure:
                    description: The run's latest failed attempt.
                    properties:
                      count:
                        description: How many shards failed so, where `shards` lists only some of them.
                        minimum: 0.0
                        type: integer
                      exitCode:
                        description: As Kubernetes reports it, so 128 plus the number of a signal.
                        format: int32
                        type: integer
                      exitedSidecar:
                        description: Another container of that pod that had exited, which is the likely cause.
                        type: string
                      hook:
                        description: The hook that failed so.
                        type: string
                      message:
                        description: The task's own `message=`, else what the worker knows.
                        type: string
                      reason:
                        description: |-
                          `ExitCode`, `Signal`, `Timeout`, `IdleTimeout`, `OutOfMemory`, `Evicted`, `ProbeFailed`, `WorkerLost`,
                          `StartError`, `HttpStatus`, `HttpError`, `InvalidList`, `ItemLost`, `ResultTooLarge` or `Other`.
                        type: string
                      shards:
                        description: The shards that failed so. A very long list keeps its lowest IDs.
                        type: string
                      signal:
                        description: The number of the signal that ended the task.
                        format: int32
                        type: integer
                      worker:
                        description: One pod where it happened.
                        type: string
                    required:
                    - reason
                    type: object
                required:
                - count
                type: object
              running:
                description: The 16 attempts that have been running longest.
                items:
                  properties:
                    attempt:
                      minimum: 0.0
                      type: integer
                    shard:
                      minimum: 0.0
                      type: integer
                    startTime:
                      description: >-
                        Time is a wrapper around time.Time which supports correct marshaling to YAML
                        and JSON.  Wrappers are provided for many of the factory methods that the time
                        package offers.
                      format: date-time
                      type: string
                    worker:
                      type: string
                  required:
                  - attempt
                  - shard
                  - startTime
                  - worker
                  type: object
                type: array
              shards:
                description: Shards by state.
                properties:
                  completed:
                    minimum: 0.0
                    type: integer
                  failed:
                    minimum: 0.0
                    type: integer
                  pending:
                    description: Not started, or waiting for another attempt.
                    minimum: 0.0
                    type: integer
                  running:
                    minimum: 0.0
                    type: integer
                  skipped:
                    minimum: 0.0
                    type: integer
                  total:
                    description: The split's shards, or those of `only`. The sum of the other counts.
                    minimum: 0.0
                    type: integer
                type: object
              skippedShards:
                description: Exactly the shards that were skipped.
                type: string
              skips:
                description: The skips that have been acted on.
                items:
                  properties:
                    by:
                      description: The user who asked, or else the field manager that wrote the entry.
                      type: string
                    count:
                      description: How many shards it applied to.
                      minimum: 0.0
                      type: integer
                    id:
                      type: string
                    message:
                      description: Which of the named shards it did not apply to, or why it was rejected.
                      type: string
                    reason:
                      description: A skip's reason.
                      type: string
                    rejected:
                      description: The entry is malformed, so nothing was done. It is acted on once it is mended.
                      type: boolean
                    time:
                      description: >-
                        Time is a wrapper around time.Time which supports correct marshaling to YAML
                        and JSON.  Wrappers are provided for many of the factory methods that the time
                        package offers.
                      format: date-time
                      type: string
                  required:
                  - count
                  - id
                  - time
                  type: object
                type: array
              slowest:
                description: The 5 completed shards that took longest.
                items:
                  properties:
                    milliseconds:
                      format: int64
                      type: integer
                    shard:
                      minimum: 0.0
                      type: integer
                  required:
                  - milliseconds
                  - shard
                  type: object
                type: array
              startTime:
                description: When the first queue was built.
                format: date-time
                type: string
              storedList:
                description: A longer list, or one in batches, which is in the store.
                properties:
                  hash:
                    description: The start of the SHA-256 of its shards' items.
                    type: string
                  shards:
                    minimum: 0.0
                    type: integer
                required:
                - hash
                - shards
                type: object
              timeline:
                description: "Progress over time, as up to 32 pairs of seconds since the start and shards that had ended: `0:0 2:40 4:90`."
                type: string
              totals:
                additionalProperties:
                  format: int64
                  type: integer
                description: The sums of what completed shards reported.
                type: object
              waitedSeconds:
                description: "How long it has waited for a person: suspended, or failed until its rerun. `duration` leaves this out."
                format: int64
                type: integer
              workers:
                description: The worker pods.
                properties:
                  initFailures:
                    description: How often the init containers of the present pods have failed.
                    minimum: 0.0
                    type: integer
                  ready:
                    description: Workers that have joined the queue.
                    minimum: 0.0
                    type: integer
                  replicas:
                    description: Pods asked for.
                    minimum: 0.0
                    type: integer
                  selector:
                    description: Selects the pods, as in `kubectl logs -l`.
                    type: string
                type: object
            type: object
        required:
        - spec
        title: BatchRun
        type: object
        x-kubernetes-validations:
        - message: "metadata.name becomes a label: shorten it to 63 characters"
          rule: size(self.metadata.name) <= 63
    selectableFields:
    - jsonPath: .status.phase
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.workers.selector
        specReplicasPath: .spec.workers.max
        statusReplicasPath: .status.workers.replicas
      status: {}
