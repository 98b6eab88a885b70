package merge

import (
	"strings"

	"github.com/evenkeel-k8s/evenkeel/merge/internal/shape"
)

// This file is all that merge knows of Kubernetes beyond its schema. It is data, in functions so that importing the
// package costs nothing.

// objectRules hold for every kind.
func objectRules() []Rule {
	rules := []Rule{{Path: "spec.replicas", Release: true}}
	for _, path := range words("apiVersion kind metadata.name metadata.generateName metadata.namespace") {
		rules = append(rules, Rule{Path: path, flags: shape.Identity})
	}
	for _, field := range words("uid resourceVersion generation creationTimestamp deletionTimestamp deletionGracePeriodSeconds managedFields selfLink") {
		rules = append(rules, Rule{Path: "metadata." + field, Ignore: true})
	}
	return append(rules, Rule{Path: "status", Ignore: true})
}

type (
	cases    = map[string][]string
	defaults = map[string]any
)

func words(s string) []string { return strings.Fields(s) }

// typeRules returns the rules of a built-in type, named by group and Go name. They hold wherever the type appears.
// By default a list with keys in the schema is unordered, and any other is ordered.
func typeRules(name string) []Rule {
	const sharedSources = `awsElasticBlockStore azureDisk azureFile cephfs cinder csi fc flexVolume flocker gcePersistentDisk
		glusterfs hostPath iscsi nfs photonPersistentDisk portworxVolume quobyte rbd scaleIO storageos vsphereVolume `
	const rbacGroup = "rbac.authorization.k8s.io"
	filled := map[string]any{} // a struct that the server makes, of its fields' defaults

	switch name {
	case "meta.ObjectMeta":
		return []Rule{{Path: "annotations", flags: shape.Annotations}}
	case "meta.LabelSelector", "core.NodeSelectorTerm", "core.ScopeSelector":
		return []Rule{{Path: "matchExpressions", Unordered: true}}
	case "meta.LabelSelectorRequirement", "core.NodeSelectorRequirement", "core.ScopedResourceSelectorRequirement":
		return []Rule{{Switch: "operator", Cases: cases{"values": words("In NotIn Gt Lt")}}}

	// Pods.
	case "core.PodSpec":
		return []Rule{
			{
				Mirrors: map[string]string{"serviceAccount": "serviceAccountName", "serviceAccountName": "serviceAccount"},
				Defaults: defaults{
					"dnsPolicy": "ClusterFirst", "restartPolicy": "Always", "schedulerName": "default-scheduler",
					"securityContext": filled, "terminationGracePeriodSeconds": 30, "enableServiceLinks": true,
				},
			},
			{Path: "containers", Ordered: true, essential: "image"},
			{Path: "initContainers", Ordered: true, essential: "image"},
			{Path: "hostAliases", Ordered: true, flags: shape.Repeats},
			{Path: "tolerations", Keys: words("key effect"), Unordered: true, flags: shape.Repeats},
			{Path: "readinessGates", Keys: words("conditionType"), Unordered: true},
		}
	case "core.Container", "core.EphemeralContainer":
		return []Rule{
			{Defaults: defaults{
				"imagePullPolicy": either{"IfNotPresent", "Always"}, "terminationMessagePolicy": "File",
				"terminationMessagePath": "/dev/termination-log",
			}},
			{Path: "env", Ordered: true},
			{Path: "envFrom", Keys: words("configMapRef.name secretRef.name prefix")},
			{Path: "ports", Unique: "name"},
			{Path: "resizePolicy", Keys: words("resourceName"), Unordered: true},
		}
	case "core.EnvVar":
		return []Rule{{OneOf: words("value valueFrom")}}
	case "core.EnvVarSource":
		return []Rule{{OneOf: words("configMapKeyRef fieldRef fileKeyRef resourceFieldRef secretKeyRef")}}
	case "core.EnvFromSource":
		return []Rule{{OneOf: words("configMapRef secretRef")}}
	case "core.ObjectFieldSelector":
		return []Rule{{Defaults: defaults{"apiVersion": "v1"}}}
	case "core.Probe":
		return []Rule{{
			OneOf:    words("exec grpc httpGet tcpSocket"),
			Defaults: defaults{"timeoutSeconds": 1, "periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3},
		}}
	case "core.LifecycleHandler":
		return []Rule{{OneOf: words("exec httpGet sleep tcpSocket")}}
	case "core.HTTPGetAction":
		return []Rule{{Defaults: defaults{"path": "/", "scheme": "HTTP"}}}
	case "core.GRPCAction":
		return []Rule{{Defaults: defaults{"service": ""}}}
	case "core.SeccompProfile", "core.AppArmorProfile":
		return []Rule{{Switch: "type", Cases: cases{"localhostProfile": words("Localhost")}}}
	case "core.Toleration":
		return []Rule{{Switch: "operator", Cases: cases{"value": words("Equal Gt Lt")}, Defaults: defaults{"operator": "Equal"}}}
	case "core.NodeSelector":
		return []Rule{{Path: "nodeSelectorTerms", Unordered: true}}
	case "core.NodeAffinity":
		return []Rule{{Path: "preferredDuringSchedulingIgnoredDuringExecution", Unordered: true}}
	case "core.PodAffinity", "core.PodAntiAffinity":
		return []Rule{
			{Path: "preferredDuringSchedulingIgnoredDuringExecution", Unordered: true},
			{Path: "requiredDuringSchedulingIgnoredDuringExecution", Unordered: true},
		}
	case "core.PodResourceClaim":
		return []Rule{{OneOf: words("resourceClaimName resourceClaimTemplateName")}}

	// Volumes.
	case "core.Volume":
		return []Rule{{OneOf: words(sharedSources + "configMap downwardAPI emptyDir ephemeral gitRepo image persistentVolumeClaim projected secret")}}
	case "core.VolumeMount":
		return []Rule{{OneOf: words("subPath subPathExpr")}}
	case "core.ConfigMapVolumeSource", "core.SecretVolumeSource", "core.DownwardAPIVolumeSource":
		return []Rule{{Defaults: defaults{"defaultMode": 0o644}}, {Path: "items", Keys: words("path"), Unordered: true}}
	case "core.ConfigMapProjection", "core.SecretProjection", "core.DownwardAPIProjection":
		return []Rule{{Path: "items", Keys: words("path"), Unordered: true}}
	case "core.ProjectedVolumeSource":
		return []Rule{
			{Defaults: defaults{"defaultMode": 0o644}},
			{Path: "sources", Keys: words("configMap.name secret.name serviceAccountToken.path clusterTrustBundle.path")},
		}
	case "core.VolumeProjection":
		return []Rule{{OneOf: words("clusterTrustBundle configMap downwardAPI podCertificate secret serviceAccountToken")}}
	case "core.ServiceAccountTokenProjection":
		return []Rule{{Defaults: defaults{"expirationSeconds": 3600}}}
	case "core.DownwardAPIVolumeFile":
		return []Rule{{OneOf: words("fieldRef resourceFieldRef")}}
	case "core.HostPathVolumeSource":
		return []Rule{{Defaults: defaults{"type": ""}}}
	case "core.ImageVolumeSource":
		return []Rule{{Defaults: defaults{"pullPolicy": either{"IfNotPresent", "Always"}}}}
	case "core.PersistentVolumeSpec":
		return []Rule{{
			OneOf:    words(sharedSources + "local"),
			Defaults: defaults{"persistentVolumeReclaimPolicy": "Retain", "volumeMode": "Filesystem"},
		}}
	case "core.PersistentVolumeClaim": // also a StatefulSet's claim template
		return []Rule{{Defaults: defaults{"apiVersion": "v1", "kind": "PersistentVolumeClaim"}}, {Path: "status", Ignore: true}}
	case "core.PersistentVolumeClaimSpec":
		return []Rule{{Defaults: defaults{"volumeMode": "Filesystem"}}}
	case "storage.StorageClass":
		return []Rule{{Defaults: defaults{"reclaimPolicy": "Delete", "volumeBindingMode": "Immediate"}}}

	// Workloads.
	case "apps.DeploymentSpec":
		return []Rule{{Defaults: defaults{"replicas": 1, "revisionHistoryLimit": 10, "progressDeadlineSeconds": 600}}}
	case "apps.DaemonSetSpec":
		return []Rule{{Defaults: defaults{"revisionHistoryLimit": 10}}}
	case "apps.DaemonSet":
		return []Rule{{Path: `metadata.annotations["deprecated.daemonset.template.generation"]`, Ignore: true}}
	case "apps.StatefulSetSpec":
		return []Rule{
			{Defaults: defaults{"replicas": 1, "revisionHistoryLimit": 10, "podManagementPolicy": "OrderedReady", "persistentVolumeClaimRetentionPolicy": filled}},
			{Path: "persistentVolumeClaimRetentionPolicy", Defaults: defaults{"whenDeleted": "Retain", "whenScaled": "Retain"}},
			{Path: "volumeClaimTemplates", Keys: words("metadata.name"), Unordered: true},
		}
	case "apps.DeploymentStrategy", "apps.DaemonSetUpdateStrategy", "apps.StatefulSetUpdateStrategy":
		return []Rule{{
			Switch: "type", Cases: cases{"rollingUpdate": words("RollingUpdate")},
			Defaults: defaults{"type": "RollingUpdate", "rollingUpdate": filled},
		}}
	case "apps.RollingUpdateDeployment":
		return []Rule{{Defaults: defaults{"maxSurge": "25%", "maxUnavailable": "25%"}}}
	case "apps.RollingUpdateDaemonSet":
		return []Rule{{Defaults: defaults{"maxSurge": 0, "maxUnavailable": 1}}}
	case "apps.RollingUpdateStatefulSetStrategy":
		return []Rule{{Defaults: defaults{"partition": 0, "maxUnavailable": 1}}}
	case "batch.JobSpec":
		return []Rule{{Defaults: defaults{
			"backoffLimit": 6, "completionMode": "NonIndexed", "completions": 1, "manualSelector": false, "parallelism": 1,
			"podReplacementPolicy": either{"TerminatingOrFailed", "Failed"}, "suspend": false,
		}}}
	case "batch.CronJobSpec":
		return []Rule{{Defaults: defaults{"concurrencyPolicy": "Allow", "suspend": false, "successfulJobsHistoryLimit": 3, "failedJobsHistoryLimit": 1}}}
	case "batch.PodFailurePolicyRule":
		return []Rule{{OneOf: words("onExitCodes onPodConditions")}}
	case "batch.PodFailurePolicyOnPodConditionsPattern":
		return []Rule{{Defaults: defaults{"status": "True"}}}
	case "policy.PodDisruptionBudgetSpec":
		return []Rule{{OneOf: words("maxUnavailable minAvailable")}}
	case "autoscaling.HorizontalPodAutoscalerSpec":
		return []Rule{
			{Defaults: defaults{"minReplicas": 1}},
			{Defaults: defaults{"metrics": []any{defaults{
				"type": "Resource", "resource": defaults{"name": "cpu", "target": defaults{"type": "Utilization", "averageUtilization": 80}},
			}}}},
			{Path: "behavior", Whole: true},
			{Path: "metrics", Unordered: true, flags: shape.Repeats, Keys: words(`type resource.name containerResource.name
				containerResource.container pods.metric.name external.metric.name object.metric.name object.describedObject.name`)},
		}
	case "autoscaling.HorizontalPodAutoscalerBehavior":
		double := defaults{"type": "Percent", "value": 100, "periodSeconds": 15}
		return []Rule{
			{Defaults: defaults{"scaleUp": filled, "scaleDown": filled}},
			{Path: "scaleUp", Defaults: defaults{
				"stabilizationWindowSeconds": 0, "policies": []any{defaults{"type": "Pods", "value": 4, "periodSeconds": 15}, double},
			}},
			{Path: "scaleDown", Defaults: defaults{"policies": []any{double}}},
		}
	case "autoscaling.HPAScalingRules":
		return []Rule{{Whole: true, Defaults: defaults{"selectPolicy": "Max"}}, {Path: "policies", Unordered: true, flags: shape.Exclusive}}
	case "autoscaling.MetricSpec":
		return []Rule{{OneOf: words("containerResource external object pods resource")}}
	case "autoscaling.MetricTarget":
		return []Rule{{OneOf: words("averageUtilization averageValue value")}}

	// Networking.
	case "core.ServiceSpec":
		proxied, external, balanced := words("ClusterIP NodePort LoadBalancer"), words("NodePort LoadBalancer"), words("LoadBalancer")
		return []Rule{
			{Switch: "type", Cases: cases{
				"clusterIP": proxied, "clusterIPs": proxied, "ipFamilies": proxied, "ipFamilyPolicy": proxied,
				"internalTrafficPolicy": proxied, "externalName": words("ExternalName"),
				"externalTrafficPolicy": external, "ports[*].nodePort": external,
				"allocateLoadBalancerNodePorts": balanced, "healthCheckNodePort": balanced,
				"loadBalancerClass": balanced, "loadBalancerSourceRanges": balanced,
			}},
			{Switch: "externalTrafficPolicy", Cases: cases{"healthCheckNodePort": words("Local")}},
			{Switch: "sessionAffinity", Cases: cases{"sessionAffinityConfig": words("ClientIP")}},
			{Defaults: defaults{
				"type": "ClusterIP", "sessionAffinity": "None", "sessionAffinityConfig": filled, "allocateLoadBalancerNodePorts": true,
				"externalTrafficPolicy": "Cluster", "internalTrafficPolicy": "Cluster",
			}},
			{Path: "sessionAffinityConfig", Defaults: defaults{"clientIP": map[string]any{"timeoutSeconds": 10800}}},
			{Path: "ports", Unique: "name", flags: shape.UniqueIfUnset},
		}
	case "core.ServicePort":
		return []Rule{{Mirrors: map[string]string{"targetPort": "port"}}}
	case "core.Endpoints":
		return []Rule{{Path: "subsets", Unordered: true}}
	case "core.EndpointSubset":
		return []Rule{
			{Path: "addresses", Keys: words("ip"), Unordered: true},
			{Path: "notReadyAddresses", Keys: words("ip"), Unordered: true},
			{Path: "ports", Keys: words("name"), Unordered: true},
		}
	case "discovery.EndpointSlice":
		return []Rule{{Path: "endpoints", Keys: words("addresses"), Unordered: true}, {Path: "ports", Keys: words("name"), Unordered: true}}
	case "core.EndpointPort", "discovery.EndpointPort":
		return []Rule{{Defaults: defaults{"name": "", "protocol": "TCP"}}}
	case "networking.IngressSpec":
		return []Rule{{Path: "rules", Keys: words("host")}, {Path: "tls", Keys: words("secretName"), flags: shape.Repeats}}
	case "networking.HTTPIngressRuleValue":
		return []Rule{{Path: "paths", Keys: words("path")}}
	case "networking.IngressBackend":
		return []Rule{{OneOf: words("resource service")}}
	case "networking.ServiceBackendPort":
		return []Rule{{OneOf: words("name number")}}

	// Grants.
	case "networking.NetworkPolicy":
		return []Rule{{Grants: cases{"spec": words("spec")}}}
	case "networking.NetworkPolicySpec":
		return []Rule{
			{Defaults: defaults{"policyTypes": []any{"Ingress"}}},
			{Path: "policyTypes", defaultIf: &shape.DefaultIf{Field: "egress", Value: []any{"Ingress", "Egress"}}},
			{Path: "ingress", Unordered: true}, {Path: "egress", Unordered: true},
		}
	case "networking.NetworkPolicyIngressRule":
		return []Rule{{Path: "from", Unordered: true}, {Path: "ports", Keys: words("port protocol"), Unordered: true}}
	case "networking.NetworkPolicyEgressRule":
		return []Rule{{Path: "to", Unordered: true}, {Path: "ports", Keys: words("port protocol"), Unordered: true}}
	case "networking.NetworkPolicyPort":
		return []Rule{{Defaults: defaults{"protocol": "TCP"}}}
	case "rbac.Role":
		return []Rule{{Grants: cases{"rules": words("rules")}}, {Path: "rules", Unordered: true}}
	case "rbac.ClusterRole":
		return []Rule{
			{
				Grants: cases{"rules": words("rules aggregationRule"), "aggregationRule": words("aggregationRule")},
				cedes:  map[string]string{"aggregationRule": "rules"},
			},
			{Path: "rules", Unordered: true}, {Path: "aggregationRule.clusterRoleSelectors", Unordered: true},
		}
	case "rbac.RoleBinding", "rbac.ClusterRoleBinding":
		return []Rule{{Grants: cases{"roleRef": words("roleRef subjects")}}, {Path: "subjects", Keys: words("kind namespace name"), Unordered: true}}
	case "rbac.RoleRef", "rbac.Subject":
		return []Rule{{Defaults: defaults{"apiGroup": rbacGroup}}}

	// Configuration.
	case "core.Secret":
		return []Rule{
			{fold: &shape.Mirror{Field: "stringData", Source: "data"}, Defaults: defaults{"type": "Opaque"}},
			{Path: "data", Sensitive: true},
			{secretive: true},
			{Path: "metadata.annotations", flags: shape.NearSecret},
		}
	case "core.Namespace":
		return []Rule{{Path: `metadata.labels["kubernetes.io/metadata.name"]`, Ignore: true}, {Path: "spec.finalizers", Set: true}}
	case "core.ServiceAccount":
		return []Rule{{Path: "imagePullSecrets", Keys: words("name"), Unordered: true}}
	case "core.NodeSpec":
		return []Rule{{Path: "taints", Keys: words("key effect"), Unordered: true}}
	case "core.LimitRangeSpec":
		return []Rule{{Path: "limits", Keys: words("type"), Unordered: true}}
	case "core.LimitRangeItem":
		return []Rule{{Mirrors: map[string]string{"default": "max", "defaultRequest": "default"}}}
	case "scheduling.PriorityClass":
		return []Rule{{Defaults: defaults{"preemptionPolicy": "PreemptLowerPriority"}}}
	case "admissionregistration.MutatingWebhookConfiguration":
		return []Rule{{Path: "webhooks", Ordered: true}, {Path: "webhooks[*]", Defaults: defaults{"reinvocationPolicy": "Never"}}}
	case "admissionregistration.MutatingWebhook", "admissionregistration.ValidatingWebhook":
		return []Rule{
			{Defaults: defaults{"failurePolicy": "Fail", "matchPolicy": "Equivalent", "timeoutSeconds": 10, "namespaceSelector": filled, "objectSelector": filled}},
			{Path: "rules", Unordered: true}, {Path: "rules[*]", Defaults: defaults{"scope": "*"}},
		}
	case "admissionregistration.ValidatingAdmissionPolicySpec":
		return []Rule{{Defaults: defaults{"failurePolicy": "Fail"}}, {Path: "variables", Ordered: true}}
	case "admissionregistration.WebhookClientConfig", "apiextensions.WebhookClientConfig":
		return []Rule{{OneOf: words("service url")}, {Path: "service", Defaults: defaults{"port": 443}}}
	case "admissionregistration.ParamRef":
		return []Rule{{OneOf: words("name selector")}}
	case "flowcontrol.Subject":
		return []Rule{{OneOf: words("group serviceAccount user")}}
	case "flowcontrol.PriorityLevelConfigurationSpec":
		return []Rule{{Switch: "type", Cases: cases{"limited": words("Limited"), "exempt": words("Exempt")}}}
	case "flowcontrol.LimitResponse":
		return []Rule{{Switch: "type", Cases: cases{"queuing": words("Queue")}}}
	case "apiextensions.CustomResourceDefinitionSpec":
		return []Rule{{Defaults: defaults{"conversion": filled}}, {Path: "versions", Keys: words("name"), Unordered: true}}
	case "apiextensions.CustomResourceConversion":
		return []Rule{{Switch: "strategy", Cases: cases{"webhook": words("Webhook")}, Defaults: defaults{"strategy": "None"}}}
	}
	return nil
}

// lookalike says which built-in type a field of a custom resource is taken for: the type's field of that name, if the
// value, or each of its items, is empty or has one of these telltale entries.
func lookalike(field string) (owner, ownersField string, telltales []string) {
	switch field {
	case "containers", "initContainers", "sidecars", "sidecarContainers", "extraContainers":
		return "core.v1.PodSpec", "containers", hasImage
	case "volumes", "imagePullSecrets":
		return "core.v1.PodSpec", field, hasName
	case "tolerations", "hostAliases", "topologySpreadConstraints", "affinity":
		return "core.v1.PodSpec", field, hasPlacement
	case "env":
		return "core.v1.Container", field, hasName
	case "envFrom", "volumeMounts", "resources", "livenessProbe", "readinessProbe", "startupProbe":
		return "core.v1.Container", field, hasContainerPart
	case "volumeClaimTemplates":
		return "apps.v1.StatefulSetSpec", field, hasSpec
	case "metadata":
		return "core.v1.PodTemplateSpec", field, hasMetadata
	case "labels", "annotations":
		return "meta.v1.ObjectMeta", field, nil
	case "nodeSelector":
		return "core.v1.PodSpec", field, nil
	}
	return "", "", nil
}

var (
	hasName          = []string{"name"}
	hasImage         = []string{"image", "name"}
	hasSpec          = []string{"spec"}
	hasMetadata      = []string{"annotations", "labels", "creationTimestamp"}
	hasPlacement     = []string{"key", "operator", "ip", "topologyKey", "nodeAffinity", "podAffinity", "podAntiAffinity"}
	hasContainerPart = []string{"configMapRef", "secretRef", "mountPath", "limits", "requests", "exec", "grpc", "httpGet", "tcpSocket"}

	// likelyKeys identify the items of a list that has no keys: the first that all our items have, and then more of
	// them until no two items are alike.
	likelyKeys = [][]string{{"name"}, {"id"}, {"key"}, {"mountPath"}, {"containerPort"}, {"port"}, {"host"}, {"path"}, {"ip"}}
	// keyQualifiers join likelyKeys whenever all our items have them.
	keyQualifiers = [][]string{{"kind"}, {"namespace"}, {"protocol"}}
)
