"""The kinds of `resource.k8s.io`. Only ResourceSlices are always watched."""
