package merge_test

import (
	"cmp"
	"fmt"
	"testing"

	"github.com/evenkeel-k8s/evenkeel/merge"
)

// Frames put a piece of YAML into an object.
const (
	inDeployment = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: x}, spec: {%s}}`
	inPod        = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: x}, spec: {template: {spec: {%s}}}}`
	inContainer  = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: x}, spec: {template: {spec: {containers: [{name: app, image: i, %s}]}}}}`
	inService    = `{apiVersion: v1, kind: Service, metadata: {name: x}, spec: {%s}}`
	inSecret     = `{apiVersion: v1, kind: Secret, metadata: {name: x}, %s}`
	inConfigMap  = `{apiVersion: v1, kind: ConfigMap, metadata: {name: x}, %s}`
	inHPA        = `{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: x}, spec: {%s}}`
	inRole       = `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: x}, %s}`
	inBinding    = `{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: x}, %s}`
	inPolicy     = `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: x}, spec: {%s}}`
	inCustom     = `{apiVersion: example.test/v1, kind: Widget, metadata: {name: x}, spec: {%s}}`
	inCustomPod  = `{apiVersion: example.test/v1, kind: Widget, metadata: {name: x}, spec: {worker: {spec: {containers: [{name: app, image: i, %s}]}}}}`
)

const (
	noRecord = "no record"
	nothing  = " " // an empty piece, where "" would mean a default
)

// scenario is a merge. By default last is desired, observed is last, and want is observed.
type scenario struct {
	name, frame                   string
	last, observed, desired, want string
	opts                          *merge.Options
}

func run(t *testing.T, scenarios []scenario) {
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			in := func(piece string) object {
				if piece == noRecord {
					return nil
				}
				return parse(fmt.Sprintf(s.frame, piece))
			}
			last := cmp.Or(s.last, s.desired)
			observed := cmp.Or(s.observed, last)
			checkMerge(t, s.opts, in(observed), in(last), in(s.desired), in(cmp.Or(s.want, observed)))
		})
	}
}

func TestIdentity(t *testing.T) {
	run(t, []scenario{
		{name: "a foreign duplicate stays when ours goes", frame: inContainer,
			last: `env: [{name: A, value: ours}]`, observed: `env: [{name: A, value: theirs}, {name: A, value: ours}]`,
			desired: nothing, want: `env: [{name: A, value: theirs}]`},
		{name: "a foreign duplicate stays when ours changes", frame: inContainer,
			last: `env: [{name: A, value: ours}]`, observed: `env: [{name: A, value: theirs}, {name: A, value: ours}]`,
			desired: `env: [{name: A, value: new}]`, want: `env: [{name: A, value: theirs}, {name: A, value: new}]`},
		{name: "a foreign duplicate stays when we add one", frame: inContainer,
			last: `env: [{name: A, value: a}]`, observed: `env: [{name: A, value: a}, {name: A, value: theirs}]`,
			desired: `env: [{name: A, value: a}, {name: A, value: b}]`, want: `env: [{name: A, value: a}, {name: A, value: b}, {name: A, value: theirs}]`},
		{name: "a foreign host alias for our new address stays", frame: inPod,
			last: nothing, observed: `hostAliases: [{ip: 192.0.2.1, hostnames: [theirs]}]`, desired: `hostAliases: [{ip: 192.0.2.1, hostnames: [ours]}]`,
			want: `hostAliases: [{ip: 192.0.2.1, hostnames: [theirs]}, {ip: 192.0.2.1, hostnames: [ours]}]`},
		{name: "a missing duplicate comes back", frame: inPod,
			observed: `imagePullSecrets: [{name: a}]`, desired: `imagePullSecrets: [{name: a}, {name: a}]`, want: `imagePullSecrets: [{name: a}, {name: a}]`},
		{name: "a renumbered port keeps its node port", frame: inService,
			last: `type: NodePort, ports: [{name: web, port: 80}]`, observed: `type: NodePort, ports: [{name: web, port: 80, targetPort: 80, protocol: TCP, nodePort: 30001}]`,
			desired: `type: NodePort, ports: [{name: web, port: 81}]`, want: `type: NodePort, ports: [{name: web, port: 81, protocol: TCP, nodePort: 30001}]`},
		{name: "a port with no name is renumbered", frame: inService, last: noRecord,
			observed: `ports: [{port: 80, targetPort: 8080, protocol: TCP}]`, desired: `ports: [{port: 81}]`, want: `ports: [{port: 81, targetPort: 8080, protocol: TCP}]`},
		{name: "two ports swap names", frame: inService,
			last: `ports: [{name: a, port: 1}, {name: b, port: 2}]`, desired: `ports: [{name: b, port: 1}, {name: a, port: 2}]`, want: `ports: [{name: b, port: 1}, {name: a, port: 2}]`},
		{name: "our port moves onto a foreign one", frame: inService,
			last: `ports: [{name: web, port: 80}]`, observed: `ports: [{name: web, port: 80}, {name: other, port: 81}]`,
			desired: `ports: [{name: web, port: 81}]`, want: `ports: [{name: web, port: 81}]`},
		{name: "a name is taken from a foreign port", frame: inService, last: noRecord,
			observed: `ports: [{name: web, port: 80}, {name: other, port: 81}]`, desired: `ports: [{name: web, port: 81}]`, want: `ports: [{name: web, port: 81}]`},
		{name: "a protocol changed by hand goes back to the default", frame: inService,
			observed: `ports: [{name: dns, port: 53, protocol: UDP}]`, desired: `ports: [{name: dns, port: 53}]`, want: `ports: [{name: dns, port: 53}]`},
		{name: "a deleted toleration does not take over another", frame: inPod,
			observed: `tolerations: [{key: theirs, operator: Exists}]`, desired: `tolerations: [{key: gpu, operator: Exists}]`,
			want: `tolerations: [{key: theirs, operator: Exists}, {key: gpu, operator: Exists}]`},
		{name: "an injected envFrom stays through our edit", frame: inContainer,
			last: `envFrom: [{configMapRef: {name: a}}]`, observed: `envFrom: [{configMapRef: {name: a}}, {secretRef: {name: theirs}}]`,
			desired: `envFrom: [{configMapRef: {name: b}}]`, want: `envFrom: [{configMapRef: {name: b}}, {secretRef: {name: theirs}}]`},
		{name: "a metric is edited with no record", frame: inHPA, last: noRecord,
			observed: `metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 80}}}]`,
			desired:  `metrics: [{type: Resource, resource: {name: cpu, target: {type: AverageValue, averageValue: 500m}}}]`,
			want:     `metrics: [{type: Resource, resource: {name: cpu, target: {type: AverageValue, averageValue: 500m}}}]`},
		{name: "a guess uses a second key where names repeat", frame: inCustom,
			last: `refs: [{name: a, port: 1}, {name: a, port: 2}]`, observed: `refs: [{name: a, port: 1, weight: 1}, {name: a, port: 2, weight: 2}]`,
			desired: `refs: [{name: a, port: 2}, {name: a, port: 3}]`, want: `refs: [{name: a, port: 2, weight: 2}, {name: a, port: 3}]`},
		{name: "an item with no key is edited in place", frame: inCustom,
			last: `rules: [{a: 1, b: 1, c: 1}, {a: 2, b: 2, c: 2}]`, observed: `rules: [{a: 1, b: 1, c: 1, d: one}, {a: 2, b: 2, c: 2, d: two}, {a: 9}]`,
			desired: `rules: [{a: 2, b: 2, c: 3}]`, want: `rules: [{a: 2, b: 2, c: 3, d: two}, {a: 9}]`},
		{name: "drift in an item with no key is reverted", frame: inCustom,
			observed: `rules: [{weight: 5}]`, desired: `rules: [{weight: 1}]`, want: `rules: [{weight: 1}]`},
		{name: "a new item with no key leaves a foreign one alone", frame: inCustom,
			last: nothing, observed: `rules: [{a: 1, b: 1, c: theirs}]`, desired: `rules: [{a: 1, b: 1, c: ours}]`,
			want: `rules: [{a: 1, b: 1, c: theirs}, {a: 1, b: 1, c: ours}]`},
		{name: "the item that says more chooses first", frame: inCustom,
			last: `rules: [{a: 1}, {a: 1, b: 2}]`, observed: `rules: [{a: 1, b: 2, c: x}, {a: 1, c: z}, {q: 1}]`,
			desired: `rules: [{a: 1, b: 2}]`, want: `rules: [{a: 1, b: 2, c: x}, {q: 1}]`},
	})
}

func TestOrder(t *testing.T) {
	run(t, []scenario{
		{name: "init containers move around an injected one", frame: inPod,
			last: `initContainers: [{name: a}, {name: b}]`, observed: `initContainers: [{name: mesh}, {name: a}, {name: b}]`,
			desired: `initContainers: [{name: b}, {name: c}, {name: a}]`, want: `initContainers: [{name: mesh}, {name: b}, {name: c}, {name: a}]`},
		{name: "a replacement takes the old item's place", frame: inPod,
			last: `initContainers: [{name: a, image: i}]`, observed: `initContainers: [{name: a, image: i}, {name: mesh}]`,
			desired: `initContainers: [{name: b}]`, want: `initContainers: [{name: b}, {name: mesh}]`},
		{name: "env reordered by hand goes back", frame: inCustomPod,
			observed: `env: [{name: B}, {name: A}]`, desired: `env: [{name: A}, {name: B}]`, want: `env: [{name: A}, {name: B}]`},
		{name: "a foreign twin ahead of ours is no disorder", frame: inContainer,
			observed: `env: [{name: B}, {name: A}, {name: B}]`, desired: `env: [{name: A}, {name: B}]`},
		{name: "volumes in another order roll no pods", frame: inPod, last: `volumes: [{name: a}, {name: b}]`, desired: `volumes: [{name: b}, {name: a}]`},
		{name: "args are replaced whole", frame: inContainer, observed: `args: [a, theirs, b]`, desired: `args: [a, b]`, want: `args: [a, b]`},
		{name: "a custom list of scalars is replaced whole", frame: inCustom, observed: `hosts: [b, a]`, desired: `hosts: [a, b]`, want: `hosts: [a, b]`},
		{name: "a list of lists is replaced whole", frame: inCustom, observed: `grid: [[1], [2]]`, desired: `grid: [[1, null]]`, want: `grid: [[1, null]]`},
	})
}

func TestDropping(t *testing.T) {
	const probe = `livenessProbe: {httpGet: {port: 80}}`
	run(t, []scenario{
		{name: "a probe goes with its defaults", frame: inContainer, last: probe, desired: nothing, want: nothing,
			observed: `livenessProbe: {httpGet: {port: 80, path: /, scheme: HTTP}, periodSeconds: 7, timeoutSeconds: 1}`},
		{name: "also in a custom resource", frame: inCustomPod, last: probe, desired: nothing, want: nothing,
			observed: `livenessProbe: {httpGet: {port: 80, scheme: HTTP}, periodSeconds: 7}`},
		{name: "a changed probe is released whole", frame: inContainer, last: probe, desired: nothing, observed: `livenessProbe: {httpGet: {port: 81}}`},
		{name: "our tuning of someone's probe goes alone", frame: inContainer,
			last: `livenessProbe: {timeoutSeconds: 5}`, observed: `livenessProbe: {httpGet: {port: 80}, timeoutSeconds: 5}`, desired: nothing, want: probe},
		{name: "a hook goes with its defaults", frame: inContainer, last: `lifecycle: {preStop: {httpGet: {port: 80}}}`,
			observed: `lifecycle: {preStop: {httpGet: {port: 80, path: /, scheme: HTTP}}}`, desired: nothing, want: nothing},
		{name: "a changed value is released", frame: inContainer, last: `workingDir: /a/long/enough/path`, observed: `workingDir: /a/long/enough/other`, desired: nothing},
		{name: "a changed item is released", frame: inContainer, last: `env: [{name: A, value: a}]`, observed: `env: [{name: A, value: b}]`, desired: nothing},
		{name: "a container goes with what others added", frame: inPod,
			last: `containers: [{name: a, image: i}, {name: b, image: i}]`, observed: `containers: [{name: a, image: i}, {name: b, image: i, env: [{name: X}]}]`,
			desired: `containers: [{name: a, image: i}]`, want: `containers: [{name: a, image: i}]`},
		{name: "a container that we only added to stays", frame: inPod,
			last: `containers: [{name: a, env: [{name: X}]}]`, observed: `containers: [{name: a, image: i, env: [{name: X}]}]`,
			desired: nothing, want: `containers: [{name: a, image: i}]`},
		{name: "foreign fields of a struct stay", frame: inPod,
			last: `securityContext: {runAsUser: 1}`, observed: `securityContext: {runAsUser: 1, fsGroup: 2}`, desired: nothing, want: `securityContext: {fsGroup: 2}`},
		{name: "a custom map goes once it is empty", frame: inCustom, last: `a: 1, tls: {issuer: {name: x}}`, desired: `a: 1`, want: `a: 1`},
		{name: "a custom empty map goes", frame: inCustom, last: `a: 1, selfSigned: {}`, desired: `a: 1`, want: `a: 1`},
		{name: "a custom list that desired empties stays as empty", frame: inCustom, last: `hosts: [a], rules: [{a: 1}]`, desired: `hosts: [], rules: []`, want: `hosts: [], rules: []`},
		{name: "unchanged replicas are released", frame: inDeployment, last: `replicas: 3`, desired: nothing},
		{name: "also a custom resource's", frame: inCustom, last: `replicas: 3`, desired: nothing},
		{name: "a changed Secret key goes", frame: inSecret, last: `data: {a: YQ==, b: Yg==}`, observed: `data: {a: YQ==, b: eg==}`, desired: `data: {a: YQ==}`, want: `data: {a: YQ==}`},
		{name: "with no record nothing is dropped", frame: inConfigMap, last: noRecord, observed: `data: {a: x, b: x}`, desired: `data: {a: x}`},
	})
}

func TestAlternatives(t *testing.T) {
	var scenarios []scenario
	for _, frame := range []string{inContainer, inCustomPod} {
		scenarios = append(scenarios,
			scenario{name: "valueFrom to value", frame: frame, last: noRecord, observed: `env: [{name: A, valueFrom: {fieldRef: {fieldPath: p}}}]`,
				desired: `env: [{name: A, value: a}]`, want: `env: [{name: A, value: a}]`},
			scenario{name: "one source to another", frame: frame, last: noRecord, observed: `env: [{name: A, valueFrom: {fieldRef: {fieldPath: p}}}]`,
				desired: `env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: k}}}]`, want: `env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: k}}}]`},
			scenario{name: "probe handler", frame: frame, last: noRecord, observed: `readinessProbe: {exec: {command: [x]}, periodSeconds: 3}`,
				desired: `readinessProbe: {tcpSocket: {port: 1}}`, want: `readinessProbe: {tcpSocket: {port: 1}, periodSeconds: 3}`})
	}
	run(t, append(scenarios, []scenario{
		{name: "an empty volume source is a choice", frame: inPod, last: noRecord,
			observed: `volumes: [{name: v, secret: {secretName: s}}]`, desired: `volumes: [{name: v, emptyDir: {}}]`, want: `volumes: [{name: v, emptyDir: {}}]`},
		{name: "rollingUpdate clears a foreign Recreate", frame: inDeployment,
			observed: `strategy: {type: Recreate}`, desired: `strategy: {rollingUpdate: {maxSurge: 1}}`, want: `strategy: {rollingUpdate: {maxSurge: 1}}`},
		{name: "a dropped Service type is the default", frame: inService, last: `type: LoadBalancer, ports: [{port: 1}]`, desired: `ports: [{port: 1}]`,
			observed: `type: LoadBalancer, clusterIP: c, allocateLoadBalancerNodePorts: true, externalTrafficPolicy: Local, healthCheckNodePort: 2, ports: [{port: 1, nodePort: 3}]`,
			want:     `clusterIP: c, ports: [{port: 1}]`},
		{name: "ExternalName clears the addresses", frame: inService, last: noRecord, observed: `type: ClusterIP, clusterIP: c, clusterIPs: [c], ipFamilies: [IPv4]`,
			desired: `type: ExternalName, externalName: e`, want: `type: ExternalName, externalName: e`},
		{name: "external addresses keep their traffic policy", frame: inService, last: `type: ClusterIP, externalIPs: [a]`,
			observed: `type: ClusterIP, externalIPs: [a], externalTrafficPolicy: Cluster`, desired: `type: ClusterIP, externalIPs: [b]`,
			want: `type: ClusterIP, externalIPs: [b], externalTrafficPolicy: Cluster`},
		{name: "a new account name clears its mirror", frame: inPod, last: `serviceAccountName: a`, observed: `serviceAccountName: a, serviceAccount: a`,
			desired: `serviceAccountName: b`, want: `serviceAccountName: b`},
		{name: "the old field clears the new one, which would win", frame: inPod, last: `serviceAccount: a`, observed: `serviceAccountName: a, serviceAccount: a`,
			desired: `serviceAccount: b`, want: `serviceAccount: b`},
		{name: "stringData wins over data", frame: inSecret, observed: `data: {a: eg==}`, desired: `data: {a: eg==}, stringData: {a: a}`, want: `data: {a: YQ==}`},
		{name: "a key moves from stringData to data", frame: inSecret, last: `stringData: {a: a}`, observed: `data: {a: YQ==}`, desired: `data: {a: YQ==}`},
	}...))
}

func TestGrants(t *testing.T) {
	const (
		rule = `{apiGroups: [""], resources: [pods], verbs: [get]}`
		role = `roleRef: {kind: Role, name: r}`
		kept = `roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: r}`
	)
	for _, last := range []string{"", noRecord} {
		run(t, []scenario{
			{name: "the default metric gives way to our first", frame: inHPA, last: `maxReplicas: 3`,
				observed: `maxReplicas: 3, metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 80}}}]`,
				desired:  `maxReplicas: 3, metrics: [{type: Pods}]`, want: `maxReplicas: 3, metrics: [{type: Pods}]`},
			{name: "a mirror of a mirror follows its source", frame: `{apiVersion: v1, kind: LimitRange, metadata: {name: x}, spec: {limits: [{type: Container, %s}]}}`,
				last: `max: {cpu: "4"}`, observed: `max: {cpu: "4"}, default: {cpu: "4"}, defaultRequest: {cpu: "4"}`,
				desired: `max: {cpu: "2"}`, want: `max: {cpu: "2"}`},
			{name: "a rule", frame: inRole, last: last, observed: `rules: [{verbs: ["*"]}, ` + rule + `]`, desired: `rules: [` + rule + `]`, want: `rules: [` + rule + `]`},
			{name: "a verb and a field", frame: inRole, last: last, desired: `rules: [` + rule + `]`, want: `rules: [` + rule + `]`,
				observed: `rules: [{apiGroups: [""], resources: [pods], verbs: [get, delete], nonResourceURLs: [/]}]`},
			{name: "a rule in an empty list", frame: inRole, last: last, observed: `rules: [` + rule + `]`, desired: `rules: []`, want: nothing},
			{name: "an aggregation rule", frame: inRole, last: last, observed: `aggregationRule: {clusterRoleSelectors: [{}]}, rules: [{verbs: ["*"]}]`,
				desired: `rules: [` + rule + `]`, want: `rules: [` + rule + `]`},
			{name: "an aggregation selector, but not the rules", frame: inRole, last: last,
				observed: `aggregationRule: {clusterRoleSelectors: [{}, {matchLabels: {a: b}}]}, rules: [` + rule + `]`,
				desired:  `aggregationRule: {clusterRoleSelectors: [{matchLabels: {a: b}}]}`, want: `aggregationRule: {clusterRoleSelectors: [{matchLabels: {a: b}}]}, rules: [` + rule + `]`},
			{name: "a role that we only label is not ours", frame: inRole, last: last, observed: `rules: [` + rule + `]`, desired: nothing},
			{name: "nor is such a binding", frame: inBinding, last: last, observed: kept + `, subjects: [{kind: User, name: u}]`, desired: nothing},
			{name: "a subject of a binding that has none", frame: inBinding, last: last, observed: kept + `, subjects: [{kind: User, name: u}]`, desired: role, want: kept},
			{name: "default groups stay", frame: inBinding, last: last, desired: role + `, subjects: [{kind: User, name: u}]`,
				observed: kept + `, subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: u}]`},
			{name: "a rule in a typed deny-all", frame: inPolicy, last: last, observed: `podSelector: {}, policyTypes: [Ingress], ingress: [{}]`,
				desired: `podSelector: {}`, want: `podSelector: {}, policyTypes: [Ingress]`},
			{name: "a narrowed selector", frame: inPolicy, last: last, observed: `podSelector: {matchLabels: {a: b}}`, desired: `podSelector: {}`, want: `podSelector: {}`},
			{name: "a peer, a selector and a range", frame: inPolicy, last: last,
				observed: `ingress: [{from: [{podSelector: {}, namespaceSelector: {}}, {ipBlock: {cidr: 0.0.0.0/0}}], ports: [{port: 1, endPort: 9, protocol: TCP}]}]`,
				desired:  `ingress: [{from: [{podSelector: {}}], ports: [{port: 1}]}]`, want: `ingress: [{from: [{podSelector: {}}], ports: [{port: 1, protocol: TCP}]}]`},
			{name: "policy types that open ingress", frame: inPolicy, last: last, observed: `podSelector: {}, policyTypes: [Egress]`, desired: `podSelector: {}`, want: `podSelector: {}`},
			{name: "default types with egress stay", frame: inPolicy, last: last, observed: `egress: [{}], policyTypes: [Ingress, Egress]`, desired: `egress: [{}]`},
			{name: "default types that leave new egress rules idle", frame: inPolicy, last: last, observed: `policyTypes: [Ingress]`, desired: `egress: [{}]`, want: `egress: [{}]`},
		})
	}
	run(t, []scenario{{name: "a widened rule is not released", frame: inRole,
		last: `rules: [` + rule + `]`, observed: `rules: [{apiGroups: [""], resources: [pods], verbs: ["*"]}]`, desired: nothing, want: nothing}})
}

func TestSpelling(t *testing.T) {
	run(t, []scenario{
		{name: "quantities", frame: inContainer, observed: `resources: {limits: {cpu: 500m, memory: 1Gi, x: "2", z: 1m}}`, desired: `resources: {limits: {cpu: 0.5, memory: "1073741824", x: 2, z: 0.1m}}`},
		{name: "quantities in a custom resource", frame: inCustom, observed: `resources: {limits: {cpu: "1"}}`, desired: `resources: {limits: {cpu: 1000m}}`},
		{name: "custom text is text", frame: inCustom, observed: `size: "1"`, desired: `size: 1000m`, want: `size: 1000m`},
		{name: "env text is text", frame: inContainer, observed: `env: [{name: A, value: "1"}]`, desired: `env: [{name: A, value: "1.0"}]`, want: `env: [{name: A, value: "1.0"}]`},
		{name: "a named port is not a number", frame: inService, observed: `ports: [{port: 1, targetPort: 80}]`, desired: `ports: [{port: 1, targetPort: "80"}]`, want: `ports: [{port: 1, targetPort: "80"}]`},
		{name: "empty and missing", frame: inContainer, observed: nothing, desired: `args: [], env: [], resources: {limits: {}}, tty: false, workingDir: "", lifecycle: null`},
		{name: "also in a custom pod template", frame: inCustomPod, observed: nothing, desired: `args: [], resources: {}, tty: false`},
		{name: "where a stored true is still reverted", frame: inCustomPod, observed: `tty: true`, desired: `tty: false`, want: `tty: false`},
		{name: "pointers", frame: inPod, observed: nothing, desired: `securityContext: {}, priority: 0, runtimeClassName: "", hostUsers: false`,
			want: `securityContext: {}, priority: 0, runtimeClassName: "", hostUsers: false`},
		{name: "empty values in a map", frame: inConfigMap, observed: nothing, desired: `data: {a: ""}`, want: `data: {a: ""}`},
		{name: "custom zero values", frame: inCustom, observed: nothing, desired: `a: false, b: 0, c: "", d: {}, e: null, f: []`, want: `a: false, b: 0, c: "", d: {}`},
		{name: "a lookalike with another shape", frame: inCustom, observed: nothing, desired: `env: {A: ""}, volumes: [a], containers: [{name: a, ports: 3}]`,
			want: `env: {A: ""}, volumes: [a], containers: [{name: a, ports: 3}]`},
		{name: "wrapped base64", frame: inSecret, observed: `data: {a: YWJjZGVm}`, desired: `data: {a: "YWJj\nZGVm\n"}`},
		{name: "status", frame: `{apiVersion: example.test/v1, kind: Widget, metadata: {name: x}, %s}`, last: `status: {a: 1}`, desired: `status: {b: 2}`},
		{name: "the server's metadata", frame: `{apiVersion: v1, kind: ConfigMap, metadata: {name: x, %s}}`,
			observed: `uid: a, resourceVersion: "2"`, desired: `uid: b, resourceVersion: "1", generation: 3, managedFields: [{manager: m}]`},
	})
}
