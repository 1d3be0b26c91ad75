# RBAC cannot say "its own". A pod's token names the pod's node, and this holds the node daemon to it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "gpucarve.metadata" "node" | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [UPDATE]}
    - apiGroups: [resource.k8s.io]
      apiVersions: ["*"]
      resources: [resourceslices]
      operations: [CREATE, UPDATE, DELETE]
  matchConditions:
  - name: from-a-node-daemon
    expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:gpucarve-node"
  # The validations would allow this write too. The API server copies both versions of the object for each
  # step of a policy, which takes megabytes, and a write that does not match skips three of the four steps.
  - name: not-an-update-of-its-own-resourceslice
    expression: >-
      !(request.resource.resource == "resourceslices" && request.operation == "UPDATE" &&
        oldObject.spec.driver == "gpu.nvidia.com" && has(oldObject.spec.nodeName) &&
        oldObject.spec.?nodeName == request.userInfo.?extra[?"authentication.kubernetes.io/node-name"][?0])
  variables:
  - name: ownNode
    expression: request.userInfo.?extra[?"authentication.kubernetes.io/node-name"][?0].orValue("")
  - name: isNode
    expression: request.resource.resource == "nodes"
  - name: target # A ResourceSlice's node and driver cannot change, so either version serves.
    expression: 'object == null ? oldObject : object'
  - name: taints
    expression: object.spec.?taints.orValue([])
  - name: oldTaints
    expression: oldObject.spec.?taints.orValue([])
  validations:
  - expression: variables.ownNode != ""
    reason: Forbidden
    message: a node daemon's token must be bound to a pod or a node
  - expression: >-
      variables.ownNode == (variables.isNode ? request.name : variables.target.spec.?nodeName.orValue(""))
    reason: Forbidden
    messageExpression: '"the node daemon of " + variables.ownNode + " may change only what belongs to that node"'
  - expression: >-
      !variables.isNode || [object, oldObject].all(node, node.spec.all(field,
        field == "taints" || object.spec[?field] == oldObject.spec[?field])) &&
      ["finalizers", "ownerReferences"].all(field, object.metadata[?field] == oldObject.metadata[?field])
    reason: Forbidden
    message: a node daemon may change only the labels, annotations and start-up taint of its node
  - expression: >-
      !variables.isNode || variables.taints == variables.oldTaints.filter(taint,
        taint in variables.taints || !(taint.key in ["gpucarve.io/starting", "gpucarve.io/reserved"]))
    reason: Forbidden
    message: a node daemon may change no taint, but to lift gpucarve.io/starting or gpucarve.io/reserved
  - expression: variables.isNode || variables.target.spec.driver == "gpu.nvidia.com"
    reason: Forbidden
    message: a node daemon may change only ResourceSlices of the driver gpu.nvidia.com
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "gpucarve.metadata" "node" | nindent 2 }}
spec:
  policyName: gpucarve-node
  validationActions: [Deny]
