apiVersion: v2
name: schedwatch
description: Scheduling health for a fleet of Kubernetes clusters
version: 0.2.0
kubeVersion: ">=1.25.0-0"
