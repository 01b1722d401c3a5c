# What the conformance suite is expected to fail. A listed check that passes fails the run too.
# The same holds through a proxy, where no check may end otherwise than it does directly.
server:
  # Logging is not offered: the protocol has deprecated it, and what a guest prints goes to the operator's stderr.
  - logging-set-level
  - tools-call-with-logging
  # Sampling is not offered: it is deprecated too, and no guest interface can ask for it.
  - tools-call-sampling
  # Resource subscriptions are not offered: a guest runs only during a request, so it cannot report a change.
  - resources-subscribe
  - resources-unsubscribe
