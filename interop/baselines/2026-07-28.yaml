# What the conformance suite is expected to fail. A listed check that passes fails the run too.
# The same holds through a proxy, where no check may end otherwise than it does directly.
server:
  # Sampling and roots are not offered: the protocol has deprecated them, and no guest interface can ask for them.
  - input-required-result-basic-sampling
  - input-required-result-basic-list-roots
  - input-required-result-multiple-input-requests
  - input-required-result-capability-check
  # The error must name sampling. Ours names elicitation, which is what the guest's tool needs.
  - server-stateless:sep-2575-server-rejects-undeclared-capability
  # The router interface lets a tool ask a question, but not a prompt.
  - input-required-result-non-tool-request
  # The unscored json-schema-2020-12 wants `allOf` and `if` kept at the root of a schema, where providers refuse them.
  # The suite also runs the tasks-* scenarios and does not score them. That extension is not offered, so they fail.
