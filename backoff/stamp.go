package backoff

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// stampAnnotation holds a pod's serial number, a slash, and the hash of its revision.
const stampAnnotation = "evenkeel-k8s.github.io/backoff"

// maxSerial keeps serial numbers exact for readers of JSON that use floats.
const maxSerial = 1 << 52

// readStamp returns -1 for a pod with no valid stamp.
func readStamp(pod *corev1.Pod) (serial int64, revision string) {
	number, revision, ok := strings.Cut(pod.Annotations[stampAnnotation], "/")
	if !ok {
		return -1, ""
	}
	serial, err := strconv.ParseInt(number, 10, 64)
	if err != nil || serial < 0 || serial > 2*maxSerial {
		return -1, ""
	}
	return serial, revision
}

// stamp gives pod its annotation, and a name that depends only on its prefix, key and serial.
func stamp(pod *corev1.Pod, key string, serial int64, revision string) {
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, stampAnnotation, strconv.FormatInt(serial, 10)+"/"+revision)

	const letters = "bcdfghjklmnpqrstvwxz2456789" // Without vowels, they spell no words.
	var suffix [10]byte
	n := draw(key, serial)
	for i := range suffix {
		suffix[i], n = letters[n%uint64(len(letters))], n/uint64(len(letters))
	}
	prefix := pod.GenerateName
	pod.Name = prefix[:min(len(prefix), validation.DNS1123LabelMaxLength-len(suffix))] + string(suffix[:])
}

// draw returns a number that looks random, and is the same for the same arguments in every process.
func draw(key string, n int64) uint64 {
	sum := sha256.Sum256([]byte(key + "/" + strconv.FormatInt(n, 10)))
	return binary.BigEndian.Uint64(sum[:])
}

func hashRevision(revision string) string {
	sum := sha256.Sum256([]byte(revision))
	return hex.EncodeToString(sum[:6])
}
