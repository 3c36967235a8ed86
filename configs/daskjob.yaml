# One scan on a cluster that the dask operator creates and removes. The operator gives the job and the
# workers DASK_SCHEDULER_ADDRESS. All three roles must have the same image.
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: auditor-scan
spec:
  job:
    spec:
      restartPolicy: Never
      containers:
        - name: auditor
          image: &image auditor:local
          command: [auditor]
          args: [scan, "s3://dumps", --out, "s3://audits/nightly", --config, /etc/auditor/nightly.toml]
          envFrom: &credentials [{secretRef: {name: auditor-s3}}]
          securityContext: &restricted
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
          volumeMounts: &mounts [{name: scratch, mountPath: /tmp}]
      volumes: &volumes [{name: scratch, emptyDir: {}}]
  cluster:
    spec:
      worker:
        replicas: 32
        spec:
          containers:
            - name: worker
              image: *image
              command: [dask]
              args: [worker, --name, $(DASK_WORKER_NAME), --nthreads, "1", --memory-limit, 2GB, --no-dashboard]
              envFrom: *credentials
              resources:
                requests: {cpu: "1", memory: 2Gi}
                limits: {memory: 3Gi}
              securityContext: *restricted
              volumeMounts: *mounts
          volumes: *volumes
      scheduler:
        spec:
          containers:
            - name: scheduler
              image: *image
              command: [dask]
              args: [scheduler, --no-dashboard]
              ports:
                - {name: tcp-comm, containerPort: 8786}
                - {name: http-dashboard, containerPort: 8787}
              readinessProbe:
                httpGet: {port: http-dashboard, path: /health}
              securityContext: *restricted
              volumeMounts: *mounts
          volumes: *volumes
        service:
          type: ClusterIP
          selector:
            dask.org/cluster-name: auditor-scan
            dask.org/component: scheduler
          ports:
            - {name: tcp-comm, port: 8786, targetPort: tcp-comm}
            - {name: http-dashboard, port: 8787, targetPort: http-dashboard}
