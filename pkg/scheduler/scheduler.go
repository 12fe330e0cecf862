package scheduler

import "errors"

var errUnbuilt = errors.New("scheduler: not built yet")

// A Scheduler holds the nodes, what is placed on them and what waits.
type Scheduler struct{ options Options }

// New returns a Scheduler with no nodes.
func New(options Options) *Scheduler { return &Scheduler{options: options} }

// AddNode makes a node available. A taken name is ErrExists.
func (s *Scheduler) AddNode(n Node) error { return errUnbuilt }

// RemoveNode forgets a node. The ranks in the Loss are already released. An unknown name loses nothing.
func (s *Scheduler) RemoveNode(name string) Loss { return Loss{} }

// SetDraining stops or resumes new placements on a node. What is there stays, and its bundles still take ranks.
func (s *Scheduler) SetDraining(name string, draining bool) error { return errUnbuilt }

// SetHealthy takes a device out of use, or puts it back. Bundles on an unhealthy device are lost. The
// ranks in them, and those on the device outside groups, keep what they hold until they are released.
func (s *Scheduler) SetHealthy(node string, device int, healthy bool) (Loss, error) {
	return Loss{}, errUnbuilt
}

// SetBlocked keeps a device from new bundles and ranks, while a process that will not die is on it,
// and takes it from nobody. To keep only a rank's share out of use, put off its Release.
func (s *Scheduler) SetBlocked(node string, device int, blocked bool) error { return errUnbuilt }

// SubmitGroup queues a group for the next Step. On an error, such as an *InfeasibleError, nothing is kept.
func (s *Scheduler) SubmitGroup(g Group) error { return errUnbuilt }

// RestoreGroup puts back a group with the slots that it had, after its nodes and before its gangs. Bundles with
// no slot, or one with no node, are queued, and are never refused as infeasible. On an error nothing is kept.
func (s *Scheduler) RestoreGroup(g Group, slots []Slot) error { return errUnbuilt }

// RemoveGroup forgets a group. A bundle stays out of use until the last rank in it, which the Loss
// lists, is released. An unknown ID loses nothing.
func (s *Scheduler) RemoveGroup(id string) Loss { return Loss{} }

// Grow adds bundles at the end of a group, which is Waiting until a Step places them all. The others stay.
func (s *Scheduler) Grow(id string, bundles []Bundle) error { return errUnbuilt }

// Shrink keeps only the first size bundles of a group. The others go as in RemoveGroup.
func (s *Scheduler) Shrink(id string, size int) (Loss, error) { return Loss{}, errUnbuilt }

// SubmitGang queues a gang for the next Step. Its group may itself be waiting. A gang too big for its
// bundles is an *InfeasibleError. On an error nothing is kept.
func (s *Scheduler) SubmitGang(g Gang) error { return errUnbuilt }

// TryGang places a gang at once, or fails with ErrNoRoom and keeps nothing. Step does not report it.
func (s *Scheduler) TryGang(g Gang) ([]Slot, error) { return nil, errUnbuilt }

// RestoreGang puts back a gang with the slots that it had; a slot with no node is a released rank. With no
// slots it is queued, and never refused as infeasible. Restore ranks that outlive their bundles with no Group.
func (s *Scheduler) RestoreGang(g Gang, slots []Slot) error { return errUnbuilt }

// Release frees what one rank holds; the gang is forgotten with its last rank. It is safe to repeat.
func (s *Scheduler) Release(id string, rank int) {}

// RemoveGang withdraws a waiting gang, or releases every rank of a placed one. It is safe to repeat.
func (s *Scheduler) RemoveGang(id string) {}

// Yield gives up a rank's CPU while it is blocked. It is safe to repeat.
func (s *Scheduler) Yield(id string, rank int) {}

// Reclaim takes yielded CPU back at once, into debt if others have it by now. It is safe to repeat.
func (s *Scheduler) Reclaim(id string, rank int) {}

// Step places what it can, by priority and then arrival. Call it after any other calls that change
// something, and again at wake unless that is zero. It is cheap when there is nothing to do.
func (s *Scheduler) Step(now Time) (changes []Change, wake Time) { return nil, 0 }

// State returns the state of a group or gang, or zero for an unknown ID.
func (s *Scheduler) State(id string) State { return 0 }

// Slots returns where each bundle of a group or rank of a gang is, or nil if it was never placed.
func (s *Scheduler) Slots(id string) []Slot { return nil }

// Reason says why a group or gang is not placed, and is zero if it is placed or unknown. It is worked out
// on each call, from the cluster as it is now: ask when someone wants to know, not for every waiter at every Step.
func (s *Scheduler) Reason(id string) Reason { return Reason{} }

// Node returns the status of one node.
func (s *Scheduler) Node(name string) (NodeStatus, bool) { return NodeStatus{}, false }

// Nodes returns the status of every node, in natural name order (n2 before n10).
func (s *Scheduler) Nodes() []NodeStatus { return nil }

// Check recounts everything, and reports the first broken promise: something overbooked, a group half
// placed, a pin or strategy not kept. It is for tests and simulations.
func (s *Scheduler) Check() error { return errUnbuilt }
