---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  name: batchschedules.batchrun.dev
spec:
  group: batchrun.dev
  names:
    categories:
    - all
    kind: BatchSchedule
    plural: batchschedules
    shortNames:
    - bs
    singular: batchschedule
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.cron
      name: Cron
      type: string
    - jsonPath: .spec.every
      name: Every
      priority: 1
      type: string
    - jsonPath: .spec.delay
      name: Delay
      priority: 1
      type: string
    - jsonPath: .spec.timeZone
      name: Zone
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.lastScheduleTime
      name: Last
      type: date
    - jsonPath: .status.nextScheduleTime
      name: Next
      type: string
    - jsonPath: .status.lastFailure.businessDate
      name: Failed
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Makes a BatchRun at each firing.
        properties:
          spec:
            description: When runs are made, and from what.
            properties:
              backfills:
                description: >-
                  Add an entry to run the past firings that have not succeeded. Each `id` is
                  acted on once.
                items:
                  properties:
                    expiresAt:
                      description: >-
                        An RFC 3339 time after which it starts no run, so that a schedule rebuilt from
                        Git does not replay it.
                      maxLength: 64
                      type: string
                      x-kubernetes-validations:
                      - message: write a time with its offset, like "2027-01-04T06:00:00+08:00"
                        rule: >-
                          self.matches('^(([0-9]{4}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|([0-9]{2}(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9]))$')
                    from:
                      description: The first business date, or an RFC 3339 time.
                      maxLength: 64
                      type: string
                      x-kubernetes-validations:
                      - message: write a real date as YYYY-MM-DD, or a time like "2027-01-04T06:00:00+08:00"
                        rule: >-
                          self.matches('^(([0-9]{4}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|([0-9]{2}(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)-02-29)(T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9]))?)$')
                    id:
                      description: Any name that no earlier backfill had.
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: give the entry a name, such as a ticket's
                        rule: size(self) > 0
                    until:
                      description: >-
                        The day after the last business date, or an RFC 3339 time before which the
                        firings lie.
                      maxLength: 64
                      type: string
                      x-kubernetes-validations:
                      - message: write a real date as YYYY-MM-DD, or a time like "2027-01-04T06:00:00+08:00"
                        rule: >-
                          self.matches('^(([0-9]{4}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|([0-9]{2}(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)-02-29)(T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9]))?)$')
                  required:
                  - expiresAt
                  - from
                  - id
                  - until
                  type: object
                  x-kubernetes-validations:
                  - message: "until is the day after the last one to fill: make it later than from"
                    rule: >-
                      self.from.matches('T') && self.from != self.until &&
                      !self.from.endsWith('T00:00:00Z') || self.from < self.until && self.from + 'T00:00:00Z' != self.until
                maxItems: 50
                type: array
                x-kubernetes-list-map-keys:
                - id
                x-kubernetes-list-type: map
              businessDateOffset:
                default: 0
                description: Calendar days from the firing's local date to its business date.
                format: int64
                type: integer
                x-kubernetes-validations:
                - message: set it between -3,660 and 3,660 days
                  rule: self >= -3660 && self <= 3660
              calendar:
                description: Fires only when the business date is a business day.
                properties:
                  configMapRef:
                    description: >-
                      A ConfigMap with any of the keys `weekend`, `holidays`, `workdays` and
                      `validUntil`.
                    properties:
                      name:
                        description: In the schedule's namespace.
                        maxLength: 253
                        type: string
                    required:
                    - name
                    type: object
                  days:
                    default: All
                    description: Fires on every business day, or on the first or last of each month.
                    enum:
                    - All
                    - FirstOfMonth
                    - LastOfMonth
                    type: string
                  holidays:
                    description: Dates that are no business days.
                    items:
                      maxLength: 64
                      type: string
                      x-kubernetes-validations:
                      - message: write a real date as YYYY-MM-DD, like "2027-01-04"
                        rule: >-
                          self.matches('^(([0-9]{4}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|([0-9]{2}(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)-02-29)(T00:00:00Z)?)$')
                    maxItems: 2000
                    type: array
                  validUntil:
                    description: >-
                      The last date that the calendar knows. Later firings are held until it is
                      extended.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: write a real date as YYYY-MM-DD, like "2027-01-04"
                      rule: >-
                        self.matches('^(([0-9]{4}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|([0-9]{2}(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)-02-29)(T00:00:00Z)?)$')
                  weekend:
                    description: Names of weekdays. `[Sat, Sun]` by default.
                    items:
                      type: string
                    maxItems: 7
                    type: array
                  workdays:
                    description: Weekend dates that are business days.
                    items:
                      maxLength: 64
                      type: string
                      x-kubernetes-validations:
                      - message: write a real date as YYYY-MM-DD, like "2027-01-04"
                        rule: >-
                          self.matches('^(([0-9]{4}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|([0-9]{2}(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)-02-29)(T00:00:00Z)?)$')
                    maxItems: 2000
                    type: array
                type: object
              concurrencyPolicy:
                default: Wait
                description: What a firing does while an earlier run is unfinished.
                enum:
                - Wait
                - Forbid
                - Allow
                - Replace
                type: string
              cron:
                description: >-
                  5 fields as in crontab, or 6 or 7 as in Quartz. Give exactly one of `cron`,
                  `every` and `delay`.
                maxLength: 256
                type: string
                x-kubernetes-validations:
                - message: write the zone in spec.timeZone
                  rule: self.indexOf('TZ=') < 0
                - message: write 5 fields as in crontab, like "30 0 * * *", or 6 or 7 as in Quartz
                  rule: >-
                    self.matches('^([[:space:]]*(@[a-z]+|[^[:space:]]+([[:space:]]+[^[:space:]]+){4,6})[[:space:]]*)$')
              delay:
                description: The time from the end of one run to the next firing, 1s or more.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: write a duration above zero in h, m and s, like 90s, 15m or 1h30m
                  rule: >-
                    self.matches('[1-9]') &&
                    self.matches('^(([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?([0-9]{1,9}ms)?)$')
                - message: the shortest is 1s
                  rule: "!self.matches('^[0-9]{1,3}ms$')"
              dependsOn:
                description: >-
                  A run is held until the firings of these schedules that it needs have
                  succeeded, for the same business date.
                items:
                  properties:
                    firings:
                      description: With `Latest`, only its newest firing that is due must have succeeded.
                      enum:
                      - All
                      - Latest
                      type: string
                    schedule:
                      description: A BatchSchedule in the same namespace.
                      maxLength: 63
                      type: string
                  required:
                  - schedule
                  type: object
                maxItems: 32
                type: array
              every:
                description: The time from one firing to the next, 1s or more.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: write a duration above zero in h, m and s, like 90s, 15m or 1h30m
                  rule: >-
                    self.matches('[1-9]') &&
                    self.matches('^(([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?([0-9]{1,9}ms)?)$')
                - message: the shortest is 1s
                  rule: "!self.matches('^[0-9]{1,3}ms$')"
              finishBy:
                description: >-
                  A local time such as `"06:00"`. The next one after the firing becomes the run's
                  `finishBy`.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: write a local time, like "06:00"
                  rule: self.matches('^(([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9])?)$')
              history:
                default:
                  failed: 100
                  succeeded: 3
                description: How many finished runs are kept.
                properties:
                  failed:
                    default: 100
                    description: 0 to 1,000. A failed run can be rerun only while it is kept.
                    format: int64
                    type: integer
                    x-kubernetes-validations:
                    - message: set it between 0 and 1,000
                      rule: self >= 0 && self <= 1000
                  succeeded:
                    default: 3
                    description: 0 to 1,000. `status.succeededDates` outlives the runs.
                    format: int64
                    type: integer
                    x-kubernetes-validations:
                    - message: set it between 0 and 1,000
                      rule: self >= 0 && self <= 1000
                type: object
              initialDelay:
                description: Nothing fires until this long after the schedule was created.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: write a duration in h, m and s, like 90s, 15m or 1h30m
                  rule: >-
                    self != '' &&
                    self.matches('^(([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?([0-9]{1,9}ms)?)$')
              missedPolicy:
                description: |-
                  Which of the firings missed in an outage, a suspension or a wait are run. By default `All` for a `cron` whose
                  firings are at least an hour apart, `EachDate` for another `cron`, and else `Latest`.
                enum:
                - All
                - EachDate
                - Latest
                - Skip
                type: string
              redos:
                description: >-
                  Add an entry to run a date again as new runs, though it has succeeded. Each
                  `id` is acted on once.
                items:
                  properties:
                    businessDate:
                      description: The date to run again, with the current template.
                      maxLength: 64
                      type: string
                      x-kubernetes-validations:
                      - message: write a real date as YYYY-MM-DD, like "2027-01-04"
                        rule: >-
                          self.matches('^(([0-9]{4}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|([0-9]{2}(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)-02-29)(T00:00:00Z)?)$')
                    by:
                      description: >-
                        Who asked. The command line sets it, and only your own user name is admitted.
                        Leave it out in Git.
                      type: string
                    downstream:
                      description: >-
                        Also redoes the date in every schedule that depends on this one, each after its
                        own dependencies.
                      type: boolean
                    expiresAt:
                      description: >-
                        An RFC 3339 time after which it starts no run, so that a schedule rebuilt from
                        Git does not replay it.
                      maxLength: 64
                      type: string
                      x-kubernetes-validations:
                      - message: write a time with its offset, like "2027-01-04T06:00:00+08:00"
                        rule: >-
                          self.matches('^(([0-9]{4}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|([0-9]{2}(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9]))$')
                    id:
                      description: Any name that no earlier redo had.
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: give the entry a name, such as a ticket's
                        rule: size(self) > 0
                    reason:
                      description: Why, for the record.
                      maxLength: 200
                      type: string
                  required:
                  - businessDate
                  - expiresAt
                  - id
                  type: object
                maxItems: 20
                type: array
                x-kubernetes-list-map-keys:
                - id
                x-kubernetes-list-type: map
              requireSuccess:
                default: false
                description: Holds a run until this schedule's previous one has succeeded.
                type: boolean
              requiredParams:
                description: "The params that each trigger must give. Only for a template: a schedule with no `cron`, `every` or `delay`."
                items:
                  maxLength: 63
                  type: string
                maxItems: 128
                type: array
              reruns:
                description: >-
                  Add an entry to rerun a run's failed shards on the current `runTemplate`, with
                  the run's own `params`. Each `id` is acted on once.
                items:
                  properties:
                    businessDate:
                      description: Finds the runs of this date that have not succeeded.
                      maxLength: 64
                      type: string
                      x-kubernetes-validations:
                      - message: write a real date as YYYY-MM-DD, like "2027-01-04"
                        rule: >-
                          self.matches('^(([0-9]{4}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|([0-9]{2}(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)-02-29)(T00:00:00Z)?)$')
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
                    params:
                      additionalProperties:
                        maxLength: 32768
                        type: string
                      description: Changes these of the run's params. It keeps the others.
                      maxProperties: 128
                      type: object
                    run:
                      description: Finds the run by its name.
                      maxLength: 63
                      type: string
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
                  x-kubernetes-validations:
                  - message: give either businessDate or run
                    rule: has(self.businessDate) != has(self.run)
                maxItems: 100
                type: array
                x-kubernetes-list-map-keys:
                - id
                x-kubernetes-list-type: map
              runTemplate:
                description: What each run is made from.
                properties:
                  metadata:
                    description: Copied to each run.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        type: object
                    type: object
                  spec:
                    description: A BatchRun's spec, without its dates, `finishBy`, `reruns` and `skips`.
                    properties:
                      businessDate:
                        description: "`YYYY-MM-DD`, handed to every attempt. Immutable."
                        type: string
                      closed:
                        default: false
                        description: An open queue takes no more items, and the run ends when it has drained. Final.
                        type: boolean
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
                              type: string
                          required:
                          - run
                          type: object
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
                        type: string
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
                        type: string
                      previousScheduledTime:
                        description: >-
                          The RFC 3339 time of the firing before `scheduledTime` that was not skipped.
                          Immutable.
                        type: string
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
                              type: string
                            shards:
                              description: "`failed`, which is the default, or IDs such as `\"17,42\"`."
                              type: string
                          required:
                          - id
                          type: object
                        type: array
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
                        type: string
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
                        type: object
                        x-kubernetes-validations:
                        - message: "an uploaded list belongs to one run: use discover"
                          rule: "!has(self.uploaded)"
                        - message: "an open queue stays open, so it needs no schedule: write a BatchRun"
                          rule: "!has(self.queue)"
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
                              type: string
                            reason:
                              description: Why, for the record.
                              type: string
                            shards:
                              description: IDs such as `"17,42"`, or `failed`.
                              type: string
                          required:
                          - id
                          - shards
                          type: object
                        type: array
                      suspend:
                        default: false
                        description: Running shards finish, no other starts, and the pods go.
                        type: boolean
                        x-kubernetes-validations:
                        - message: "no run would ever start: use the schedule's own suspend"
                          rule: "!self"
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
                    - message: use the schedule's own dependsOn
                      rule: "!has(self.dependsOn)"
                    - message: "the schedule fills in businessDate, scheduledTime and the previous ones: remove them"
                      rule: "!has(self.businessDate) && !has(self.previousBusinessDate) && !has(self.scheduledTime) && !has(self.previousScheduledTime)"
                    - message: "reruns, skips and finishBy are about one run: use the schedule's own reruns and finishBy"
                      rule: "!has(self.reruns) && !has(self.skips) && !has(self.finishBy)"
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
                required:
                - spec
                type: object
              startAt:
                description: An RFC 3339 time before which nothing fires.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: write a time with its offset, like "2027-01-04T06:00:00+08:00"
                  rule: >-
                    self.matches('^(([0-9]{4}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|([0-9]{2}(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9]))$')
              suspend:
                default: false
                description: Starts no further run. Those under way go on.
                type: boolean
              timeZone:
                description: An IANA name, such as `Asia/Shanghai`. UTC by default.
                maxLength: 64
                type: string
              warmWorkers:
                description: >-
                  Pods that stay up between runs. 1 by default when firings are under a minute
                  apart, else 0.
                format: int64
                type: integer
            required:
            - runTemplate
            type: object
            x-kubernetes-validations:
            - message: give at most one of cron, every and delay
              rule: "[has(self.cron), has(self.every), has(self.delay)].filter(given, given).size() <= 1"
            - message: "a firing can give no params: remove requiredParams, or remove the timing to make this a template"
              rule: "!has(self.requiredParams) || !(has(self.cron) || has(self.every) || has(self.delay))"
            - message: "a run that is replaced never succeeds, so all later ones would be held: remove requireSuccess, or use Wait"
              rule: "!self.requireSuccess || self.concurrencyPolicy != 'Replace'"
            - message: "a delay has no past firings to fill: remove backfills"
              rule: "!has(self.delay) || !has(self.backfills) || size(self.backfills) == 0"
            - message: set warmWorkers between 0 and runTemplate.spec.workers.max, or raise that
              rule: "!has(self.warmWorkers) || (self.warmWorkers >= 0 && self.warmWorkers <= self.runTemplate.spec.workers.max)"
          status:
            default:
              observedGeneration: -1
            description: What has fired, and what is next.
            properties:
              active:
                description: The unfinished runs, held ones included.
                items:
                  properties:
                    businessDate:
                      type: string
                    name:
                      type: string
                    origin:
                      description: What made it.
                      enum:
                      - Firing
                      - Backfill
                      - Trigger
                      - Redo
                      type: string
                    uid:
                      type: string
                  required:
                  - businessDate
                  - name
                  - origin
                  - uid
                  type: object
                type: array
              backfills:
                description: The latest 100 backfills.
                items:
                  properties:
                    count:
                      description: How many runs it has started.
                      minimum: 0.0
                      type: integer
                    ended:
                      description: "`Done`, `Expired` or `Removed`, once it starts no more runs."
                      type: string
                    id:
                      type: string
                    reached:
                      description: The latest firing that it has dealt with.
                      format: date-time
                      type: string
                    run:
                      description: The latest of them.
                      type: string
                  type: object
                type: array
              bookmark:
                description: The operator's place in the timetable.
                properties:
                  eras:
                    description: The current timing, after any earlier ones that still have firings waiting.
                    items:
                      properties:
                        timing:
                          properties:
                            businessDateOffset:
                              description: Calendar days from the firing's local date to its business date.
                              format: int64
                              type: integer
                            cron:
                              description: >-
                                5 fields as in crontab, or 6 or 7 as in Quartz. Give exactly one of `cron`,
                                `every` and `delay`.
                              type: string
                            delay:
                              description: The time from the end of one run to the next firing, 1s or more.
                              type: string
                            every:
                              description: The time from one firing to the next, 1s or more.
                              type: string
                            initialDelay:
                              description: Nothing fires until this long after the schedule was created.
                              type: string
                            startAt:
                              description: An RFC 3339 time before which nothing fires.
                              type: string
                            timeZone:
                              description: An IANA name, such as `Asia/Shanghai`. UTC by default.
                              type: string
                          type: object
                        until:
                          description: When it was edited.
                          format: date-time
                          type: string
                      required:
                      - timing
                      type: object
                    type: array
                  lastEnd:
                    description: When a firing's run last ended. `delay` counts from here.
                    format: date-time
                    type: string
                  lastFired:
                    description: >-
                      The latest firing that was not skipped, which is the next run's
                      `previousScheduledTime`.
                    format: date-time
                    type: string
                  nextDate:
                    description: The business date of `nextScheduleTime`.
                    type: string
                  passed:
                    description: Nothing at or before this instant fires.
                    format: date-time
                    type: string
                type: object
              conditions:
                description: "`Ready`, `Reconciling`, `Stalled`, `Suspended`, `RunFailed`, `Late` and `CalendarExpiring`."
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
              dates:
                description: >-
                  The business dates that have had a run and have yet to succeed, each with the
                  state of its firings.
                items:
                  properties:
                    businessDate:
                      type: string
                    fired:
                      description: The schedule has fired on this date itself, as opposed to backfilling it.
                      type: boolean
                    firings:
                      description: Its firings that have had a run or were skipped, in order.
                      items:
                        description: One firing, or several in a row that are in the same state.
                        properties:
                          first:
                            type: string
                          last:
                            type: string
                          previous:
                            description: That run's `previousScheduledTime`, which a run that stands in for it gets too.
                            type: string
                          run:
                            description: The newest run of a single firing, until it has succeeded.
                            type: string
                          state:
                            enum:
                            - Unfinished
                            - Succeeded
                            - Failed
                            - Skipped
                            - Missed
                            - Outdated
                            type: string
                        required:
                        - first
                        - last
                        - state
                        type: object
                      type: array
                    next:
                      description: The first firing that the date needs and that has had no run.
                      type: string
                    overtaken:
                      description: >-
                        The schedule has since succeeded on a later date, so `RunFailed` no longer
                        shows this one's failures.
                      type: boolean
                    trigger:
                      description: Its newest triggered run, unless that stands in for a firing.
                      properties:
                        run:
                          type: string
                        state:
                          enum:
                          - Unfinished
                          - Succeeded
                          - Failed
                          - Skipped
                          - Missed
                          - Outdated
                          type: string
                      required:
                      - run
                      - state
                      type: object
                  required:
                  - businessDate
                  type: object
                type: array
              fired:
                description: How many firings have made a run.
                minimum: 0.0
                type: integer
              lastFailure:
                description: >-
                  A run that failed or was deleted, until it is mended or the schedule first
                  succeeds on a later date.
                properties:
                  businessDate:
                    type: string
                  run:
                    type: string
                required:
                - businessDate
                - run
                type: object
              lastScheduleTime:
                description: The latest of them.
                format: date-time
                type: string
              lastSuccessfulTime:
                description: When a run last succeeded.
                format: date-time
                type: string
              nextScheduleTime:
                description: >-
                  The first firing that has been neither run nor skipped. It is in the past while
                  firings wait.
                format: date-time
                type: string
              observedGeneration:
                description: >-
                  The `metadata.generation` that this status answers; -1 until the operator has
                  seen the schedule.
                format: int64
                type: integer
              redos:
                description: "The latest 20 redos: its own, and those that came down from a dependency."
                items:
                  properties:
                    businessDate:
                      type: string
                    by:
                      type: string
                    count:
                      description: Runs made so far.
                      minimum: 0.0
                      type: integer
                    downstream:
                      description: The other schedules that redo the date for it.
                      items:
                        type: string
                      type: array
                    ended:
                      enum:
                      - Done
                      - Expired
                      - Removed
                      - Refused
                      type: string
                    expiresAt:
                      description: >-
                        Time is a wrapper around time.Time which supports correct marshaling to YAML
                        and JSON.  Wrappers are provided for many of the factory methods that the time
                        package offers.
                      format: date-time
                      type: string
                    id:
                      type: string
                    message:
                      description: Why it was refused.
                      type: string
                    reason:
                      type: string
                    run:
                      description: The latest of them.
                      type: string
                    schedule:
                      description: The schedule in whose spec the entry is.
                      type: string
                    time:
                      description: When that schedule took it up.
                      format: date-time
                      type: string
                  required:
                  - businessDate
                  - expiresAt
                  - id
                  - schedule
                  - time
                  type: object
                type: array
              reruns:
                description: The latest 200 reruns.
                items:
                  properties:
                    count:
                      description: How many runs it was passed on to.
                      minimum: 0.0
                      type: integer
                    id:
                      type: string
                    message:
                      description: Why it was rejected.
                      type: string
                    rejected:
                      description: The entry is malformed, so it was not passed on. It will be once it is mended.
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
              skipped:
                description: The latest 10 stretches of firings that were not run.
                items:
                  properties:
                    first:
                      description: >-
                        Time is a wrapper around time.Time which supports correct marshaling to YAML
                        and JSON.  Wrappers are provided for many of the factory methods that the time
                        package offers.
                      format: date-time
                      type: string
                    last:
                      description: >-
                        Time is a wrapper around time.Time which supports correct marshaling to YAML
                        and JSON.  Wrappers are provided for many of the factory methods that the time
                        package offers.
                      format: date-time
                      type: string
                    reason:
                      description: The policy that skipped them, or another cause.
                      type: string
                  required:
                  - first
                  - last
                  - reason
                  type: object
                type: array
              succeededDates:
                description: "The business dates that have succeeded: the latest 1,000 ranges, as `2027-01-04..2027-01-08`."
                type: string
              totals:
                description: The totals of its latest dates, for the schedules that depend on it.
                items:
                  properties:
                    businessDate:
                      type: string
                    partial:
                      description: Some of the date's runs are not here, so the sum is not known.
                      type: boolean
                    runs:
                      additionalProperties:
                        additionalProperties:
                          format: int64
                          type: integer
                        type: object
                      description: >-
                        Those of each firing's newest successful run, by its time. A trigger's are
                        under `trigger`.
                      type: object
                  required:
                  - businessDate
                  - runs
                  type: object
                type: array
            type: object
        required:
        - spec
        title: BatchSchedule
        type: object
        x-kubernetes-validations:
        - message: "metadata.name and a time make up each run's name: shorten it to 47 characters"
          rule: size(self.metadata.name) <= 47
    served: true
    storage: true
    subresources:
      status: {}
