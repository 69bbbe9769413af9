package kafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A killed member keeps its partitions, and holds up every rebalance, until its session times out.
// So a member that starts removes those that it has reason to think dead. One that is alive after
// all commits what it has read and joins again.

// processTag ends the client id of a member: "@host/pid/birth".
var processTag = sync.OnceValue(func() string {
	host, _ := os.Hostname()
	return fmt.Sprintf("@%s/%d/%d", host, os.Getpid(), time.Now().UnixMilli())
})

// diedHere reports whether the client id is that of a process on this host that no longer runs.
// In a restarted container, that process had the pid of this one.
func diedHere(clientID string) bool {
	own := strings.Split(processTag(), "/")
	tag := strings.Split(clientID[max(strings.LastIndex(clientID, "@"), 0):], "/")
	if len(tag) != len(own) || tag[0] != own[0] {
		return false
	}
	if tag[1] == own[1] {
		return tag[2] != own[2]
	}
	pid, err := strconv.Atoi(tag[1])
	if err != nil || pid <= 0 {
		return false
	}
	process, err := os.FindProcess(pid)
	if err != nil {
		return false
	}
	defer func() { _ = process.Release() }()
	return errors.Is(process.Signal(syscall.Signal(0)), os.ErrProcessDone)
}

// livingMembers removes the members that died on this host, and returns the ids of the rest.
func (k *cluster) livingMembers(ctx context.Context, group string) (living []string, err error) {
	var members []kmsg.DescribeGroupsResponseGroupMember
	err = k.retry(ctx, "describe consumer group "+group+" for", func() error {
		return briefly(ctx, func() error {
			response, err := (&kmsg.DescribeGroupsRequest{Groups: []string{group}}).RequestWith(ctx, k)
			if err != nil {
				return err
			}
			for _, g := range response.Groups {
				if members = g.Members; g.ErrorCode != kerr.GroupIDNotFound.Code {
					return kerr.ErrorForCode(g.ErrorCode)
				}
			}
			return nil
		})
	})
	if errors.Is(err, kerr.GroupAuthorizationFailed) {
		err = fmt.Errorf("%w; allow this user to read the group", err)
	}
	var dead []string
	for _, m := range members {
		if diedHere(m.ClientID) {
			dead = append(dead, m.MemberID)
		} else {
			living = append(living, m.MemberID)
		}
	}
	k.oust(ctx, group, dead)
	return living, err
}

// oustIfStuck removes the earlier members if they have not all answered this one's joining within
// three heartbeats. The group does not say which of them is missing.
func (m *member) oustIfStuck(ctx context.Context, k *cluster, earlier []string) {
	select {
	case <-ctx.Done():
	case <-m.joined:
	case <-time.After(3 * k.heartbeat):
		k.oust(ctx, m.name, earlier)
	}
}

// oust may fail without harm, as the sessions still time out.
func (k *cluster) oust(ctx context.Context, group string, ids []string) {
	if len(ids) == 0 {
		return
	}
	request := &kmsg.LeaveGroupRequest{Group: group, MemberID: ids[0]}
	for _, id := range ids {
		request.Members = append(request.Members, kmsg.LeaveGroupRequestMember{MemberID: id, Reason: new("presumed dead by a starting member")})
	}
	_, err := request.RequestWith(ctx, k)
	slog.Debug("removed members from the consumer group", "group", group, "members", ids, "error", err)
}
