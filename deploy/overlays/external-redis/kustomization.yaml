apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: admitd
resources: [../../base]
components: [../../components/external-redis]
