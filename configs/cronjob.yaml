# The nightly scan in one pod. Set the image, the buckets and the secret.
# With nightly.toml the job fails while an error is open (exit 1), or a case is missing or unchecked (exit 3).
apiVersion: batch/v1
kind: CronJob
metadata:
  name: auditor-nightly
spec:
  schedule: "0 2 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 3600
  jobTemplate:
    spec:
      activeDeadlineSeconds: 21600
      backoffLimit: 3
      podFailurePolicy:
        rules:
          # These are verdicts, and the run is stored. After any other exit, a new pod resumes the run.
          - action: FailJob
            onExitCodes: {containerName: auditor, operator: In, values: [1, 3]}
          - action: Ignore
            onPodConditions: [{type: DisruptionTarget}]
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: auditor
              image: auditor:local
              command: [auditor]
              args: [scan, "s3://dumps", --out, "s3://audits/nightly", --config, /etc/auditor/nightly.toml, --workers, "8"]
              envFrom: [{secretRef: {name: auditor-s3}}]
              resources:
                requests: {cpu: "8", memory: 16Gi}
                limits: {memory: 16Gi}
              securityContext:
                runAsNonRoot: true
                readOnlyRootFilesystem: true
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
              volumeMounts: [{name: scratch, mountPath: /tmp}]
          volumes: [{name: scratch, emptyDir: {}}]
