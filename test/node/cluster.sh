#!/usr/bin/env bash
# Runs one command against a throwaway Kubernetes cluster with one real node, and exits with its status.
#
#   cluster.sh --install    puts the cluster's programs into $CACHE; needs micromamba and apt
#   cluster.sh COMMAND...   needs Linux, root, those programs, and etcd in $KUBEBUILDER_ASSETS
#
# The command gets kubectl on its PATH, the kubeconfig in $KUBECONFIG and $EVENKEEL_KUBECONFIG, and the servers' logs
# in $EVENKEEL_CLUSTER_DIR. Everything runs in private namespaces that reach no network and end with the command, so
# compile first. The node holds the images localhost/busybox:1, localhost/pause:1 and localhost/nop:1.
# To restart the API server, kill the process in $EVENKEEL_CLUSTER_DIR/apiserver.pid; it comes back by itself.
set -euo pipefail

version=1.34.3
programs=${CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/evenkeel}/node-v$version
self=$(realpath "$0")

use_programs() { export PATH=$programs/k8s/bin:$programs/debs/usr/bin:$programs/debs/usr/sbin:$PATH:/usr/sbin:/sbin; }

fail() {
  echo "cluster.sh: $*" >&2
  exit 2
}

install_programs() {
  mkdir -p "${programs%/*}"
  exec 9>"$programs.lock"
  flock 9
  [[ ! -e $programs/installed ]] || return 0
  for tool in micromamba apt-get; do
    command -v $tool >/dev/null || fail "installing a node needs $tool; docs/testing.md shows how to use an existing cluster"
  done
  rm -rf "$programs"
  mkdir -p "$programs/debs"
  micromamba create -q -y -p "$programs/k8s" --override-channels -c conda-forge \
    kubernetes-server=$version kubernetes-client=$version
  # Unpacked, not installed: the packages would start services on the host.
  cd "$programs/debs"
  apt-get update -qq
  apt-get download -qq -o APT::Sandbox::User=root busybox-static containerd containernetworking-plugins runc
  for deb in *.deb; do dpkg -x "$deb" . && rm "$deb"; done
  touch "$programs/installed"
}

await() {
  local deadline=$((SECONDS + 180))
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || { tail -n 5 ./*.log >&2; fail "gave up waiting for: $*"; }
    sleep 0.5
  done
}

start_control_plane() {
  ip link set lo up
  ip link add node0 type bridge
  ip addr add 192.0.2.1/24 dev node0
  ip link set node0 up
  openssl genrsa -out sa.key 2048 2>/dev/null
  echo 'admin,admin,1,system:masters' >tokens.csv
  cat >kubeconfig <<YAML
apiVersion: v1
kind: Config
clusters: [{name: test, cluster: {server: "https://127.0.0.1:6443", insecure-skip-tls-verify: true}}]
users: [{name: admin, user: {token: admin}}]
contexts: [{name: test, context: {cluster: test, user: admin}}]
current-context: test
YAML
  "$KUBEBUILDER_ASSETS/etcd" --data-dir etcd --unsafe-no-fsync >etcd.log 2>&1 &
  while :; do run_apiserver || sleep 1; done >apiserver.log 2>&1 &
  await kubectl get --raw /readyz
}

run_apiserver() {
  kube-apiserver --etcd-servers=http://127.0.0.1:2379 --cert-dir=certs --bind-address=127.0.0.1 \
    --advertise-address=192.0.2.1 --service-cluster-ip-range=10.0.0.0/16 \
    --service-account-key-file=sa.key --service-account-signing-key-file=sa.key \
    --service-account-issuer=https://127.0.0.1:6443 --token-auth-file=tokens.csv \
    --authorization-mode=RBAC --allow-privileged --kubelet-preferred-address-types=InternalIP \
    --audit-policy-file="${self%/*}/audit.yaml" --audit-log-path=audit.log \
    --feature-gates=ContainerRestartRules=true --shutdown-watch-termination-grace-period=1s &
  echo $! >apiserver.pid
  wait $!
}

# The kubelet and runc would change kernel settings, cgroups and system folders of the host.
shield_host() {
  local path
  mkdir programs
  mount --bind "$programs" programs # They may be in a folder that is about to be hidden.
  programs=$PWD/programs
  use_programs
  for path in /proc/sys/kernel /proc/sys/vm; do
    mount --bind $path $path
    mount -o remount,bind,ro $path
  done
  for path in $(awk '$3 ~ /^cgroup2?$/ {print $2}' /proc/mounts); do
    mount -o remount,bind,ro,nosuid,nodev,noexec "$path"
  done
  for path in /run /var/log /var/lib /opt; do mount -t tmpfs tmpfs $path; done
  mount --make-rshared /
}

load_images() {
  local applet digest manifest=() name
  local -A command=([busybox]='"Cmd":["/bin/sh"]' [pause]='"Cmd":["/bin/sleep","1000000"]' [nop]='"Entrypoint":["/true"]')
  mkdir -p rootfs/bin image
  cp "$(find "$programs/debs" -type f -path '*/bin/busybox')" rootfs/bin/
  for applet in $(rootfs/bin/busybox --list | grep -vx busybox); do ln -s busybox "rootfs/bin/$applet"; done
  cp rootfs/bin/busybox rootfs/true # Like a real nop image, ours holds one program and no shell.
  for name in "${!command[@]}"; do
    tar -C rootfs -cf "image/$name.tar" "$([[ $name == nop ]] && echo true || echo bin)"
    digest=$(sha256sum "image/$name.tar" | cut -d' ' -f1)
    printf '{"architecture":"%s","os":"linux","config":{%s,"Env":["PATH=/bin"]},"rootfs":{"type":"layers","diff_ids":["sha256:%s"]}}' \
      "$(dpkg --print-architecture)" "${command[$name]}" "$digest" >"image/$name.json"
    manifest+=("{\"Config\":\"$name.json\",\"RepoTags\":[\"localhost/$name:1\"],\"Layers\":[\"$name.tar\"]}")
  done
  (IFS=, && echo "[${manifest[*]}]") >image/manifest.json
  (cd image && tar -c ./*) | ctr -n k8s.io images import --snapshotter native - >/dev/null
}

start_node() {
  hostname node1
  shield_host
  mkdir cni
  echo '{"cniVersion":"1.0.0","name":"pods","plugins":[{"type":"bridge","bridge":"pods0","isGateway":true,"ipam":{"type":"host-local","subnet":"198.51.100.0/24"}}]}' >cni/pods.conflist
  cat >containerd.toml <<TOML
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
disable_cgroup = true
disable_apparmor = true
disable_hugetlb_controller = true
restrict_oom_score_adj = true
containerd = { snapshotter = "native" }
cni = { bin_dir = "$programs/debs/usr/lib/cni", conf_dir = "$PWD/cni" }
TOML
  cat >kubelet.yaml <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
featureGates: {KubeletInUserNamespace: true, ContainerRestartRules: true}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupsPerQOS: false
enforceNodeAllocatable: []
evictionHard: {nodefs.available: 0%, imagefs.available: 0%}
failSwapOn: false
imageGCHighThresholdPercent: 100
localStorageCapacityIsolation: false
makeIPTablesUtilChains: false
resolvConf: ""
YAML
  containerd -c containerd.toml >containerd.log 2>&1 &
  kube-controller-manager --kubeconfig kubeconfig --leader-elect=false --secure-port=0 \
    --service-account-private-key-file=sa.key --root-ca-file=certs/apiserver.crt >controller-manager.log 2>&1 &
  kube-scheduler --kubeconfig kubeconfig --leader-elect=false --secure-port=0 >scheduler.log 2>&1 &
  await ctr version
  load_images
  kubelet --config kubelet.yaml --kubeconfig kubeconfig --node-ip 192.0.2.1 >kubelet.log 2>&1 &
  await kubectl wait --for=condition=Ready node/node1 --timeout=1s
  await kubectl get serviceaccount default
}

use_programs
if [[ -n ${EVENKEEL_CLUSTER_DIR:-} ]]; then
  [[ ${1:-} != --node ]] || { start_node; exit; }
  (($$ == 1)) || fail "EVENKEEL_CLUSTER_DIR is set; cannot run inside another cluster"
  export KUBECONFIG=$EVENKEEL_CLUSTER_DIR/kubeconfig EVENKEEL_KUBECONFIG=$EVENKEEL_CLUSTER_DIR/kubeconfig
  export EVENKEEL_CONTEXT=test EVENKEEL_WEBHOOK_HOST=127.0.0.1
  export EVENKEEL_BUSYBOX_IMAGE=localhost/busybox:1 EVENKEEL_NOP_IMAGE=localhost/nop:1
  pushd "$EVENKEEL_CLUSTER_DIR" >/dev/null
  start_control_plane
  unshare --mount bash "$self" --node # The command keeps the folders that the node is shielded from.
  popd >/dev/null
  env --default-signal=INT,QUIT "$@"
  exit
fi

case ${1:-} in
'') sed -n '2,10s/^# \?//p' "$0" >&2 && exit 2 ;;
--install) install_programs; exit ;;
esac
((EUID == 0)) || fail "a node needs root; docs/testing.md shows how to use an existing cluster instead"
[[ -e $programs/installed && -x ${KUBEBUILDER_ASSETS:-}/etcd ]] || fail "programs are missing: run this through make"
for tool in ip openssl setpriv unshare; do command -v $tool >/dev/null || fail "$tool is not installed"; done

dir=$(mktemp -d)
# Containers need more ids than the one that unshare maps by itself, so the maps are written from outside.
EVENKEEL_CLUSTER_DIR=$dir unshare --user sh -c \
  'until [ "$(id -g)" = 0 ]; do sleep 0.05; done; exec setpriv --pdeathsig KILL unshare -nmpfui --mount-proc --kill-child "$@"' \
  sh bash "$self" "$@" <&0 &
child=$!
trap 'kill -9 $child 2>/dev/null || true; rm -rf "$dir"' EXIT
until [[ $(readlink /proc/$child/ns/user) != "$(readlink /proc/self/ns/user)" ]]; do sleep 0.05; done
echo '0 0 65536' >/proc/$child/uid_map
echo '0 0 65536' >/proc/$child/gid_map
wait $child || {
  status=$?
  logs=$(mktemp -d --tmpdir evenkeel-cluster-logs.XXXXXX)
  cp "$dir"/*.log "$logs" && echo "cluster.sh: the servers' logs are in $logs" >&2
  exit $status
}
