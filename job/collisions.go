package job

import (
	"io/fs"
	"os"
	"slices"

	"github.com/fanfold/fanfold/job/internal/staging"
)

// A fileUse is a path that a run reads or writes.
type fileUse struct {
	who  string      // for messages, as "input x"
	path string      // canonical
	info fs.FileInfo // nil if there is no such file yet
}

func useOf(who, path string) fileUse {
	u := fileUse{who: who, path: path}
	if canonical, err := staging.Canonical(path); err == nil {
		u.path = canonical
	}
	u.info, _ = os.Stat(path)
	return u
}

func (u fileUse) same(other fileUse) bool {
	return u.path == other.path || u.info != nil && other.info != nil && os.SameFile(u.info, other.info)
}

func (j *Job) reads() []fileUse {
	uses := append([]fileUse{useOf("the job file", j.path)}, j.source.reads()...)
	for _, a := range slices.Concat(j.inputs, j.tables) {
		uses = append(uses, useOf(a.String(), a.file))
	}
	return uses
}

// writes lists what a run writes for the sake of some results, which share one file.
func writes(results ...array) []fileUse {
	first := results[0]
	uses := []fileUse{useOf(first.String(), first.file)}
	path := uses[0].path
	for _, working := range staging.WorkFiles(path) {
		uses = append(uses, useOf("a working file of "+first.String(), working))
	}
	for _, a := range results {
		uses = append(uses, useOf("a working file of "+a.String(), a.stagedPath(path)))
	}
	return uses
}

// Uses reports whether path is, by any name or link, a file that the job reads or writes. Ask it
// before writing a file of your own beside a job.
func (j *Job) Uses(path string) bool {
	uses := j.reads()
	for _, a := range j.results() {
		uses = append(uses, writes(a)...)
	}
	return slices.ContainsFunc(uses, useOf("", path).same)
}

// checkCollisions refuses a job that would write over a file that it reads, or one file twice.
func (p *plan) checkCollisions() error {
	uses := p.reads()
	for _, f := range p.outputFiles {
		var results []array
		for _, t := range f.targets {
			results = append(results, t.array)
		}
		written := writes(results...)
		for _, u := range written {
			if i := slices.IndexFunc(uses, u.same); i >= 0 {
				return p.errorf(results[0].line, "%s would overwrite %s: both are %s", u.who, uses[i].who, uses[i].path)
			}
		}
		uses = append(uses, written...)
	}
	return nil
}
