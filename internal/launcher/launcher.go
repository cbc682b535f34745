// Package launcher reads what torchrun, mpirun and Slurm tell each process about its place among the others.
package launcher

import (
	"cmp"
	"hash/crc32"
	"net"
	"regexp"
	"slices"
	"strconv"

	"github.com/gorgems/gorgems/internal/errs"
)

// Place is that of one process.
type Place struct {
	Rank, Size int
	// LocalRank counts the processes of one machine.
	LocalRank int
	// Address is where rank 0 waits for the others, in a world of several. OnOneMachine it is on loopback.
	Address      string
	OnOneMachine bool
}

// launcher has the names of its variables. It is the one that has started a process if that has the first.
type launcher struct{ sign, rank, size, localRank, localSize string }

// launchers has first those that run inside others. A script of Slurm's has a rank too, but is in no step.
var launchers = []launcher{
	{"RANK", "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"},
	{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"},
	{"MPI_LOCALRANKID", "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"},
	{"SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE"},
}

// environment reads variables, and keeps the first fault.
type environment struct {
	get func(string) string
	err error
}

func (e *environment) number(name string, least, most int) int {
	n, err := strconv.Atoi(e.get(name))
	if err != nil || n < least || n > most {
		e.err = cmp.Or(e.err, errs.New(errs.ErrArgument, "%s is %q, but must be a number from %d to %d", name, e.get(name), least, most))
	}
	return n
}

// Read gives a world of one if no launcher has started the process.
func Read(getenv func(string) string) (Place, error) {
	const mostRanks = 1 << 20
	at := slices.IndexFunc(launchers, func(l launcher) bool { return getenv(l.sign) != "" })
	if at < 0 && cmp.Or(getenv("WORLD_SIZE"), "1") == "1" {
		return Place{Size: 1}, nil
	}
	e, l := &environment{get: getenv}, launchers[max(at, 0)]
	p := Place{Size: e.number(l.size, 1, mostRanks)}
	p.Rank = e.number(l.rank, 0, p.Size-1)
	p.OnOneMachine = p.Size == 1 || getenv(l.localSize) == getenv(l.size) || getenv(l.localSize) == "" && isLoopback(getenv("MASTER_ADDR"))
	if getenv(l.localRank) != "" {
		p.LocalRank = e.number(l.localRank, 0, p.Size-1)
	} else if p.OnOneMachine {
		p.LocalRank = p.Rank
	}
	if p.Size > 1 {
		p.Address = net.JoinHostPort(e.host(p.OnOneMachine), strconv.Itoa(e.port()))
	}
	return p, e.err
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

// firstHost takes a list such as gpu[03-08,11],other.
func firstHost(list string) string {
	first := regexp.MustCompile(`^([^,\[]|\[[^\]]*\])*`).FindString(list)
	return regexp.MustCompile(`\[(\d+)[^\]]*\]`).ReplaceAllString(first, "$1")
}

func (e *environment) host(onOneMachine bool) string {
	if onOneMachine {
		return "127.0.0.1"
	}
	host := cmp.Or(e.get("MASTER_ADDR"), firstHost(e.get("SLURM_STEP_NODELIST")))
	if host == "" {
		e.err = cmp.Or(e.err, errs.New(errs.ErrArgument, "the ranks may be on several machines: set MASTER_ADDR to that of rank 0"))
	}
	return host
}

// port is the one after torchrun's own. Without that it depends on the job, so that jobs on one machine keep apart.
func (e *environment) port() int {
	const first, count, last = 20000, 10000, 65535
	if e.get("MASTER_PORT") != "" {
		return e.number("MASTER_PORT", 1, last-1) + 1
	}
	job := cmp.Or(e.get("PMIX_NAMESPACE"), e.get("SLURM_JOB_ID")+"."+e.get("SLURM_STEP_ID"))
	return first + int(crc32.ChecksumIEEE([]byte(job))%count)
}
