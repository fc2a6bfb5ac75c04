apiVersion: v2
name: lobula
description: Lobula's server, for the clients of Triton and KServe v2
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.23.0-0" # For autoscaling/v2.
