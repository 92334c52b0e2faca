-- Argo CD's health check for a BatchRun, a BatchSchedule or a BatchLimit.
local status = obj.status or {}
if status.observedGeneration ~= obj.metadata.generation then
  return {status = "Progressing", message = "waiting for the operator"}
end

local holds, message = {}, ""
for _, condition in ipairs(status.conditions or {}) do
  holds[condition.type] = condition.status == "True"
  if condition.type == "Ready" then
    message = condition.message
  end
end

if holds.Stalled then
  return {status = "Degraded", message = message}
elseif holds.Suspended then
  return {status = "Suspended", message = message}
elseif holds.Ready then
  return {status = "Healthy", message = message}
end
return {status = "Progressing", message = (status.progress or "") .. " " .. message}
