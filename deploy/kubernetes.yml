# A Deployment of the image that the Containerfile builds. The recording outlives a container that
# is killed for its memory, and becomes heap.ht.1 when the container restarts.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: daemon
spec:
  selector:
    matchLabels:
      app: daemon
  template:
    metadata:
      labels:
        app: daemon
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9477"
    spec:
      containers:
        - name: daemon
          image: daemon-watched
          args: ["/usr/sbin/daemon"]
          ports:
            - name: heaptrend
              containerPort: 9477
          volumeMounts:
            - name: heaptrend
              mountPath: /var/lib/heaptrend
      volumes:
        - name: heaptrend
          emptyDir: {}
