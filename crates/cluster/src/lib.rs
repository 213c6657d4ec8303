//! What pods and the command line need from Kubernetes.
