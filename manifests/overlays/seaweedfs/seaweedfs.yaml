apiVersion: apps/v1
kind: Deployment
metadata:
  name: seaweedfs
spec:
  selector:
    matchLabels: {app: seaweedfs}
  template:
    metadata:
      labels: {app: seaweedfs}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: seaweedfs
          image: ghcr.io/chrislusf/seaweedfs:4.34
          # Only the S3 gateway asks for keys, so the other servers listen within the pod alone.
          command:
            - sh
            - -c
            - |
              (until echo s3.bucket.list | weed shell -master=127.0.0.1:9333 | grep -q resladder; do
                echo s3.bucket.create -name resladder | weed shell -master=127.0.0.1:9333; sleep 1
              done) &
              exec weed server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 \
                -s3 -s3.ip.bind=0.0.0.0 -volume.max=0 -master.volumeSizeLimitMB=256
          env:
            - name: AWS_ACCESS_KEY_ID
              valueFrom:
                secretKeyRef: {name: resladder-s3, key: AWS_ACCESS_KEY_ID}
            - name: AWS_SECRET_ACCESS_KEY
              valueFrom:
                secretKeyRef: {name: resladder-s3, key: AWS_SECRET_ACCESS_KEY}
          readinessProbe:
            httpGet: {path: /status, port: 8333}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - {name: data, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: seaweedfs
spec:
  selector: {app: seaweedfs}
  ports:
    - port: 8333
