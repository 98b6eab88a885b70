# States of version 1. Every later release must pass with this file as it is.

- why: a streak goes on with no pod left to show it
  key: demo/pool/uid
  revision: v1
  replicas: 10
  now: "2026-01-01T01:01:00Z"
  state:
    version: 1
    revision: "3bfc269594ef"
    time: "2026-01-01T01:00:02.000000Z"
    short: true
    next: 27
    created: "2026-01-01T01:00:00.000000Z"
    since: "2026-01-01T00:00:02.000000Z"
    strikes: 10
    lifetimeSeconds: 1
    probe: 18
    reason: SysctlForbidden
    message: Pod was rejected
  want:
    requeueAfter: 3m29s
    reason: BackingOff
    strikes: 10
    probe: 18

- why: each letter keeps its meaning
  key: demo/pool/uid
  revision: v1
  replicas: 9
  now: "2026-01-01T01:00:05Z"
  state:
    version: 1
    revision: "3bfc269594ef"
    time: "2026-01-01T01:00:03.000000Z"
    active: 4
    short: true
    next: 2009
    ledger: O.XabL2WP
    cohorts: ["2026-01-01T01:00:00.000000Z", "2026-01-01T01:00:03.000000Z"]
    overflow: "2026-01-01T00:59:00.000000Z"
    awaited: "2026-01-01T01:00:02.000000Z"
    created: "2026-01-01T01:00:03.000000Z"
    lapses: 1
    strikes: 3
  pods:
    - {metadata: {name: pool-nkhxzmfq7q, annotations: {evenkeel-k8s.github.io/backoff: 2000/3bfc269594ef}}, status: {phase: Running}}
    - {metadata: {name: pool-g2qbqvwn47, annotations: {evenkeel-k8s.github.io/backoff: 2001/3bfc269594ef}}, status: {phase: Failed}}
    - {metadata: {name: pool-csx7th8d5p, annotations: {evenkeel-k8s.github.io/backoff: 2003/3bfc269594ef}}, status: {phase: Running}}
    - {metadata: {name: pool-v5ms96bsqt, annotations: {evenkeel-k8s.github.io/backoff: 2004/3bfc269594ef}}, status: {phase: Running}}
  want:
    create:
      - pool-qtn8z88qz4 2005/3bfc269594ef
      - pool-m7tjbgdvgl 2009/3bfc269594ef
      - pool-x2v5nv8h7g 2010/3bfc269594ef
    requeueAfter: 5s
    reason: NotThrottled
    strikes: 2

- why: creates that may not have been sent are sent again
  key: demo/pool/uid
  revision: v1
  replicas: 2
  now: "2026-01-01T01:00:05Z"
  state:
    version: 1
    revision: "3bfc269594ef"
    time: "2026-01-01T01:00:00.000000Z"
    short: true
    next: 2
    ledger: 2W
    awaited: "2026-01-01T01:00:00.000000Z"
    created: "2026-01-01T01:00:00.000000Z"
    sending: 1
  want:
    create:
      - pool-l925twdtlc 0/3bfc269594ef
      - pool-5zmsg2gsxx 1/3bfc269594ef
    requeueAfter: 5s
    reason: NotThrottled

- why: a refusal and the turnover still hold pods back
  key: demo/pool/uid
  revision: v1
  replicas: 2
  now: "2026-01-01T01:00:01Z"
  state:
    version: 1
    revision: "3bfc269594ef"
    time: "2026-01-01T01:00:00.000000Z"
    short: true
    next: 2
    ledger: 2L
    created: "2026-01-01T01:00:00.000000Z"
    refused: "2026-01-01T01:00:00.000000Z"
    rested: "2026-01-01T01:00:03.000000Z"
    credit: 2
    owed: 1
    strikes: 1
    reason: FailedCreate
    message: exceeded quota
  want:
    requeueAfter: 1s
    reason: BackingOff
    strikes: 1
    owed: 1

- why: a pod that was offered for deletion stays the choice
  key: demo/pool/uid
  revision: v1
  replicas: 1
  now: "2026-01-01T01:00:01Z"
  state:
    version: 1
    revision: "3bfc269594ef"
    time: "2026-01-01T01:00:00.000000Z"
    active: 1
    next: 2
    ledger: XO
  pods:
    - {metadata: {name: pool-l925twdtlc, annotations: {evenkeel-k8s.github.io/backoff: 0/3bfc269594ef}}, status: {phase: Running}}
    - {metadata: {name: pool-5zmsg2gsxx, annotations: {evenkeel-k8s.github.io/backoff: 1/3bfc269594ef}}, status: {phase: Pending}}
  want:
    surplus: [pool-l925twdtlc]
    requeueAfter: 0s
    reason: NotThrottled
