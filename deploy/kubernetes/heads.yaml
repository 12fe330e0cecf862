# Gives each head a name that outlives its pod's IP. Heads, agents and clients know heads only by these names.
apiVersion: v1
kind: Service
metadata:
  name: troupe-head
spec:
  clusterIP: None
  publishNotReadyAddresses: true # Heads must find each other to become ready.
  selector:
    app.kubernetes.io/name: troupe-head
  ports:
    - {name: api, port: 7170}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: troupe-head
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: troupe-head
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: troupe-head
spec:
  serviceName: troupe-head
  replicas: 3
  podManagementPolicy: Parallel # No head is ready until others run.
  minReadySeconds: 10 # lets a head catch up before an update stops the next
  selector:
    matchLabels:
      app.kubernetes.io/name: troupe-head
  template:
    metadata:
      labels:
        app.kubernetes.io/name: troupe-head
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 7170
        runAsGroup: 7170
        fsGroup: 7170
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: troupe-head
      containers:
        - name: head
          image: troupe
          args:
            - head
            - --listen=:7170
            # The full name is in the pod's own /etc/hosts, so the head learns its new IP while DNS still has the old.
            - --advertise=$(POD_NAME).troupe-head.$(POD_NAMESPACE).svc.cluster.local
            - --join=$(TROUPE_ADDRESS)
            - --raft-port=7171
            - --gossip-port=7172
            - --state=/var/lib/troupe/state/head
            - --metrics-listen=:7173
            - --log-format=json
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: TROUPE_ADDRESS
              value: >-
                troupe-head-0.troupe-head.$(POD_NAMESPACE).svc.cluster.local:7170,
                troupe-head-1.troupe-head.$(POD_NAMESPACE).svc.cluster.local:7170,
                troupe-head-2.troupe-head.$(POD_NAMESPACE).svc.cluster.local:7170
            - name: TROUPE_CREDENTIALS
              value: /etc/troupe/cluster.pem
          ports:
            - {name: api, containerPort: 7170}
            - {name: raft, containerPort: 7171}
            - {name: gossip, containerPort: 7172}
            - {name: gossip-udp, containerPort: 7172, protocol: UDP}
            - {name: metrics, containerPort: 7173}
          resources:
            requests: {cpu: "1", memory: 1Gi}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: credentials, mountPath: /etc/troupe, readOnly: true}
            - {name: state, mountPath: /var/lib/troupe/state}
      volumes:
        - name: credentials
          secret: {secretName: troupe-credentials, defaultMode: 0440}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
