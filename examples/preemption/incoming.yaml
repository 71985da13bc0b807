apiVersion: v1
kind: Pod
metadata:
  name: payments
  namespace: shop
spec:
  priorityClassName: urgent
  containers:
  - name: payments
    image: example.org/payments:1
    resources:
      requests: {cpu: "2"}
