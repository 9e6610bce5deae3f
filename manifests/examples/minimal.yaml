# Three voters, each with a 10Gi volume. Applications take their address from the ConfigMap zk-connect.
apiVersion: consort.dev/v1alpha1
kind: Ensemble
metadata:
  name: zk
spec: {}
