# Two replicas that serve one API description. docs/mcp.md says how to make the ConfigMap and the Secret.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: greentic
spec:
  replicas: 2
  selector:
    matchLabels: {app: greentic}
  template:
    metadata:
      labels: {app: greentic}
    spec:
      automountServiceAccountToken: false
      # The pause before SIGTERM, the 30 s of draining, and a margin.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: greentic
          image: greentic:0.1.0
          args:
            - serve
            - /etc/greentic/api.yaml
            - --bindings=/etc/greentic/bindings.yaml
            - --http=0.0.0.0:8080
            - --token=env:MCP_TOKEN
            - --state-key=env:MCP_STATE_KEY
          envFrom:
            - secretRef: {name: greentic}
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
          lifecycle:
            # A Service goes on sending new connections for a moment after a pod is told to stop.
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: 250m, memory: 128Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: sources, mountPath: /etc/greentic, readOnly: true}
            - {name: home, mountPath: /var/lib/greentic}
      volumes:
        - name: sources
          configMap: {name: greentic}
        # This holds the audit log too, which ends with the pod unless the volume is a lasting one.
        - name: home
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: greentic
spec:
  selector: {app: greentic}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: greentic
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: greentic}
