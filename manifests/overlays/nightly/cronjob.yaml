apiVersion: batch/v1
kind: CronJob
metadata:
  name: nightly
  namespace: resladder
  labels:
    app.kubernetes.io/managed-by: resladder
  annotations:
    resladder/series: nightly
spec:
  schedule: '0 2 * * *'
  timeZone: UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 3600
  successfulJobsHistoryLimit: 50
  failedJobsHistoryLimit: 50
  jobTemplate:
    spec:
      backoffLimit: 10
      activeDeadlineSeconds: 87000
      podFailurePolicy:
        rules:
        - action: Ignore
          onPodConditions:
          - type: DisruptionTarget
            status: 'True'
        - action: FailJob
          onExitCodes:
            operator: In
            values:
            - 2
            - 3
      template:
        metadata:
          labels:
            app.kubernetes.io/managed-by: resladder
            resladder/task: drive
        spec:
          restartPolicy: Never
          containers:
          - name: main
            image: resladder-dataset:0.1.0
            command:
            - resladder
            args:
            - task
            - drive
            - --store=s3://resladder/store
            - '--request={"experiment":{"name":"demo","data":{"source":"sample:digits","test_share":0.2},"seeds":[0],"net":{"family":"thesis","convs":[{"filters":12,"kernel":2}],"hidden":512},"solver":{"batch":64,"rate":0.002,"schedule":"linear","warmup":0.05,"restart":false},"augmentation":{"shift":0.04},"arms":{"ladder":{"rungs":[{"size":8,"epochs":10.0,"solver":{"rate":0.01}},{"size":16,"epochs":10.0,"solver":{"rate":0.005}},{"size":32,"epochs":2.0}]},"scratch-short":{"rungs":[{"size":32,"epochs":3.0}]},"scratch-medium":{"rungs":[{"size":32,"epochs":8.0}]},"scratch-long":{"rungs":[{"size":32,"epochs":24.0}]}}},"engine":"kubernetes","placement":{"engine":"kubernetes","namespace":"resladder","registry":"","tag":"0.1.0","host":"","deadline_seconds":"86400"},"name":null,"series":"nightly","fresh":true}'
            - '--handle=$(JOB)'
            - '--uid=$(UID)'
            - --deadline=86400
            env:
            - name: OMP_NUM_THREADS
              value: '1'
            - name: JOB
              valueFrom:
                fieldRef:
                  fieldPath: 'metadata.labels[''batch.kubernetes.io/job-name'']'
            - name: UID
              valueFrom:
                fieldRef:
                  fieldPath: 'metadata.labels[''batch.kubernetes.io/controller-uid'']'
            envFrom:
            - secretRef:
                name: resladder-s3
                optional: true
            resources:
              requests:
                cpu: '100m'
                memory: '512Mi'
                ephemeral-storage: '64Mi'
              limits:
                memory: '512Mi'
            securityContext:
              allowPrivilegeEscalation: false
              capabilities:
                drop:
                - ALL
              readOnlyRootFilesystem: true
            volumeMounts:
            - name: scratch
              mountPath: /tmp
          volumes:
          - name: scratch
            emptyDir: {}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            seccompProfile:
              type: RuntimeDefault
          serviceAccountName: resladder-driver
      ttlSecondsAfterFinished: 604800
