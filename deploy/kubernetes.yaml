# Two replicas that serve one API description, and the PostgreSQL that they share.
# docs/deployment.md says how to make the ConfigMap and the Secrets.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: greentic
spec:
  replicas: 2
  selector:
    matchLabels: {app: greentic}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app: greentic}
    spec:
      automountServiceAccountToken: false
      # Kubernetes would otherwise add variables that start with GREENTIC_, named after the Services.
      enableServiceLinks: false
      # The pause before SIGTERM, the 30 s of draining, and a margin.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: greentic}
      containers:
        - name: greentic
          image: greentic:0.1.0
          args:
            - serve
            - /etc/greentic/api.yaml
            - --bindings=/etc/greentic/bindings.yaml
            - --http=0.0.0.0:8080
            - --public-url=https://mcp.example.com
            - --token=env:MCP_TOKEN
            # A pod whose source does not load never becomes ready, so a bad rollout stops.
            - --strict
          envFrom:
            - secretRef: {name: greentic}
          env:
            - name: DATABASE_PASSWORD
              valueFrom:
                secretKeyRef: {name: greentic-postgres, key: password}
            # The PostgreSQL below has no TLS. For any other database, leave `sslmode` out.
            - name: DATABASE_URL
              value: postgres://greentic:$(DATABASE_PASSWORD)@greentic-postgres/greentic?sslmode=disable
            # The same as --database, and `kubectl exec` commands get it too.
            - {name: GREENTIC_DATABASE, value: "env:DATABASE_URL"}
          ports:
            - {name: http, containerPort: 8080}
          # A new pod compiles its components before it listens.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          # The probes do not ask the database, since reads go on while it is down.
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
          lifecycle:
            # A Service goes on sending new connections for a moment after a pod is told to stop.
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: 250m, memory: 256Mi, ephemeral-storage: 256Mi}
            limits: {cpu: "2", memory: 2Gi, ephemeral-storage: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            # Without `subPath`, so that a change to the ConfigMap reaches running pods.
            - {name: files, mountPath: /etc/greentic, readOnly: true}
            - {name: home, mountPath: /var/lib/greentic}
      volumes:
        - name: files
          configMap: {name: greentic}
        # Compiled code. What must last is in the database.
        - name: home
          emptyDir: {sizeLimit: 1Gi}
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
---
# One PostgreSQL with no standby and no backups. With a database of your own, delete everything from here on.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: greentic-postgres
spec:
  serviceName: greentic-postgres
  replicas: 1
  selector:
    matchLabels: {app: greentic-postgres}
  template:
    metadata:
      labels: {app: greentic-postgres}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        # The image's own `postgres` user.
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: postgres
          image: postgres:17-bookworm
          env:
            - {name: POSTGRES_USER, value: greentic}
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: {name: greentic-postgres, key: password}
            # PostgreSQL wants an empty folder that it owns, and a volume's root is neither.
            - {name: PGDATA, value: /var/lib/postgresql/data/cluster}
          ports:
            - {name: postgres, containerPort: 5432}
          # It has no liveness probe, which could kill it in the middle of a long recovery.
          readinessProbe:
            exec:
              command: [pg_isready, --host=127.0.0.1, --username=greentic]
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {cpu: "2", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
            - {name: socket, mountPath: /var/run/postgresql}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: socket, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: greentic-postgres
spec:
  clusterIP: None
  selector: {app: greentic-postgres}
  ports:
    - {name: postgres, port: 5432, targetPort: postgres}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: greentic-postgres
spec:
  podSelector:
    matchLabels: {app: greentic-postgres}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: greentic}
      ports:
        - port: postgres
