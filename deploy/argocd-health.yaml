# Teaches Argo CD the health of Custody's resources. Merge it into Argo CD's own ConfigMap:
#   kubectl patch configmap argocd-cm --namespace argocd --patch-file deploy/argocd-health.yaml
data:
  resource.customizations.health.custody.dev_CustodyPolicy: &health |
    local by_reason = {
      Progressing = "Progressing",
      MissingReference = "Progressing",
      Suspended = "Suspended",
      Revoked = "Suspended",
    }
    for _, condition in ipairs((obj.status or {}).conditions or {}) do
      if condition.type == "Ready" and condition.observedGeneration == obj.metadata.generation then
        local unready = by_reason[condition.reason] or "Degraded"
        return { status = condition.status == "True" and "Healthy" or unready, message = condition.message }
      end
    end
    return { status = "Progressing", message = "waiting for the operator" }
  resource.customizations.health.custody.dev_AgentGrant: *health
  resource.customizations.health.custody.dev_CustodyLog: *health
  resource.customizations.health.custody.dev_Witness: *health
