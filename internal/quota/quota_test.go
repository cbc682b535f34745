package quota

import (
	"math"
	"testing"
	"testing/fstest"
)

func TestLimits(t *testing.T) {
	const top = "sys/fs/cgroup/"
	for name, c := range map[string]struct {
		files  map[string]string
		cpus   int
		memory int64
	}{
		"no groups": {nil, math.MaxInt32, math.MaxInt64},
		"no limits": {map[string]string{"proc/self/cgroup": "0::/\n", top + "cpu.max": "max 100000\n", top + "memory.max": "max\n"}, math.MaxInt32, math.MaxInt64},
		"a container with half a CPU": {
			map[string]string{"proc/self/cgroup": "0::/\n", top + "cpu.max": "50000 100000\n", top + "memory.max": "1024\n"}, 1, 1024,
		},
		"limits further up": {map[string]string{
			"proc/self/cgroup": "0::/pod/job\n", top + "pod/job/cpu.max": "800000 100000\n", top + "pod/cpu.max": "250000 100000\n",
			top + "pod/job/memory.max": "max\n", top + "pod/memory.max": "4096\n",
		}, 2, 4096},
		"version 1": {map[string]string{
			"proc/self/cgroup":                   "5:memory:/docker/a\n4:cpu,cpuacct:/docker/a\n3:cpuset:/\n",
			top + "cpu,cpuacct/cpu.cfs_quota_us": "300000\n", top + "cpu,cpuacct/cpu.cfs_period_us": "100000\n",
			top + "cpu,cpuacct/docker/cpu.cfs_quota_us": "-1\n", top + "cpu,cpuacct/docker/cpu.cfs_period_us": "100000\n",
			top + "memory/memory.limit_in_bytes": "2048\n",
		}, 3, 2048},
	} {
		root := fstest.MapFS{}
		for name, text := range c.files {
			root[name] = &fstest.MapFile{Data: []byte(text)}
		}
		if cpus(root) != c.cpus || memory(root) != c.memory {
			t.Errorf("%s: got %d CPUs and %d bytes", name, cpus(root), memory(root))
		}
	}
}
