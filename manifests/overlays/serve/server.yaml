apiVersion: apps/v1
kind: Deployment
metadata:
  name: resladder-serve
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: resladder-serve
  template:
    metadata:
      labels:
        app.kubernetes.io/name: resladder-serve
    spec:
      serviceAccountName: resladder-stage
      containers:
        - name: main
          image: resladder-serve:0.1.0
          args: [serve, "@live", --host=0.0.0.0, --port=8000, --store=s3://resladder/store]
          env:
            # The net's threads. Without this, it starts one for every core of the node.
            - name: OMP_NUM_THREADS
              valueFrom:
                resourceFieldRef:
                  resource: limits.cpu
          envFrom:
            - secretRef:
                name: resladder-s3
                optional: true
          ports:
            - name: http
              containerPort: 8000
          # The port opens only once a model is loaded.
          startupProbe:
            httpGet: {path: /v2/health/ready, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /v2/health/live, port: http}
            timeoutSeconds: 10
          lifecycle:
            # The Service goes on sending requests for a moment after a pod is told to end.
            preStop:
              exec:
                command: [sleep, "5"]
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {cpu: "2", memory: 3Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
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
---
apiVersion: v1
kind: Service
metadata:
  name: resladder-serve
spec:
  selector:
    app.kubernetes.io/name: resladder-serve
  ports:
    - name: http
      port: 8000
      targetPort: http
