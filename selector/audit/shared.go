package audit

import "strconv"

// reportShared reports d for each set of two or more users in role r that select the same pods.
func (w *world) reportShared(r role, d draft) {
	report := func(g *group, subjects []*object, pods []*shape) {
		d.group, d.subjects, d.others, d.subjectsNeeded = g, subjects, pods, 2
		w.report(d)
	}
	// A crowd of users with one selector is reported once, and elsewhere its first stands for it. Otherwise n users that
	// select everything, beside n that select one workload each, would make n findings of n names.
	const crowd = 8
	users := make([][]*object, len(w.pods.groups))
	for _, g := range w.pods.groups {
		users[g.id] = keep(g.users[r], func(o *object) bool { return !o.advisory && !w.silenced(o, d.rule) })
		if len(users[g.id]) > crowd && len(g.firsts) > 0 {
			report(g, users[g.id], g.firsts)
			users[g.id] = users[g.id][:1]
		}
	}

	var sets batches[string, *shape]
	for _, s := range w.pods.shapes {
		var id []byte
		count := 0
		for _, g := range s.groups {
			if len(users[g.id]) > 0 {
				id, count = append(strconv.AppendInt(id, int64(g.id), 36), ','), count+len(users[g.id])
			}
		}
		if count > 1 {
			sets.add(string(id), s)
		}
	}
	for _, pods := range sets.all() {
		groups := keep(pods[0].groups, func(g *group) bool { return len(users[g.id]) > 0 })
		var subjects []*object
		for _, g := range groups {
			subjects = append(subjects, users[g.id]...)
		}
		report(groups[0], subjects, pods)
	}
}
