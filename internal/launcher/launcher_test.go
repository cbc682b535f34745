package launcher

import (
	"errors"
	"strings"
	"testing"

	"github.com/gorgems/gorgems/internal/errs"
)

func read(variables string) (Place, error) {
	values := map[string]string{}
	for setting := range strings.FieldsSeq(variables) {
		name, value, _ := strings.Cut(setting, "=")
		values[name] = value
	}
	return Read(func(name string) string { return values[name] })
}

const (
	step     = "SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=3 SLURM_LOCALID=1 MASTER_PORT=7000 "
	torchrun = "RANK=1 WORLD_SIZE=2 MASTER_ADDR=head MASTER_PORT=29500 "
	openMPI  = "OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=4 "
)

func TestEachLauncherGivesItsPlace(t *testing.T) {
	for variables, want := range map[string]Place{
		"":                              {Size: 1},
		"SLURM_PROCID=0 SLURM_NTASKS=8": {Size: 1},
		"RANK=0 WORLD_SIZE=1":           {0, 1, 0, "", true},
		torchrun + "LOCAL_RANK=1 LOCAL_WORLD_SIZE=2":        {1, 2, 1, "127.0.0.1:29501", true},
		step + torchrun + "LOCAL_RANK=0 LOCAL_WORLD_SIZE=1": {1, 2, 0, "head:29501", false},
		torchrun:                           {1, 2, 0, "head:29501", false},
		torchrun + "MASTER_ADDR=localhost": {1, 2, 1, "127.0.0.1:29501", true},
		torchrun + "MASTER_ADDR=fd00::1":   {1, 2, 0, "[fd00::1]:29501", false},
		openMPI + "OMPI_COMM_WORLD_LOCAL_RANK=2 OMPI_COMM_WORLD_LOCAL_SIZE=4 MASTER_PORT=9":             {2, 4, 2, "127.0.0.1:10", true},
		"PMI_RANK=1 PMI_SIZE=2 MPI_LOCALRANKID=0 MPI_LOCALNRANKS=1 MASTER_ADDR=head MASTER_PORT=9":      {1, 2, 0, "head:10", false},
		step + "PMI_RANK=3 SLURM_STEP_TASKS_PER_NODE=4 SLURM_STEP_NODELIST=gpu7":                        {3, 4, 1, "127.0.0.1:7001", true},
		step + "SLURM_STEP_TASKS_PER_NODE=2(x2) SLURM_STEP_NODELIST=rack[2,5]-gpu[03-08,11],other[1-2]": {3, 4, 1, "rack2-gpu03:7001", false},
		step + "SLURM_STEP_TASKS_PER_NODE=3,1 SLURM_STEP_NODELIST=a,b":                                  {3, 4, 1, "a:7001", false},
	} {
		if got, err := read(variables); got != want || err != nil {
			t.Errorf("%s: got %+v (%v), want %+v", variables, got, err, want)
		}
	}
}

func TestJobsOnOneMachineHavePortsOfTheirOwn(t *testing.T) {
	address := func(job string) string {
		p, _ := read(openMPI + "OMPI_COMM_WORLD_LOCAL_SIZE=4 " + job)
		return p.Address
	}
	if first := address("PMIX_NAMESPACE=17"); first == address("PMIX_NAMESPACE=18") || first == address("SLURM_JOB_ID=5") || !strings.HasPrefix(first, "127.0.0.1:2") {
		t.Errorf("got %s", first)
	}
}

func TestABadVariableIsNamed(t *testing.T) {
	for variables, name := range map[string]string{
		"WORLD_SIZE=2": "RANK", "RANK=0": "WORLD_SIZE", torchrun + "RANK=2": "RANK", torchrun + "LOCAL_RANK=x": "LOCAL_RANK",
		torchrun + "MASTER_PORT=65535": "MASTER_PORT", openMPI + "OMPI_COMM_WORLD_LOCAL_SIZE=2": "MASTER_ADDR",
	} {
		if _, err := read(variables); !errors.Is(err, errs.ErrArgument) || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: got %v", variables, err)
		}
	}
}
