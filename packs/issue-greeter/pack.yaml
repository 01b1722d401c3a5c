pack_id: issue-greeter
version: 0.1.0
kind: application
publisher: greentic-samples
flows:
  - id: greet
    file: flows/greet.ygtc
    # No client is offered this flow. Only its trigger starts it.
    tags: [default, internal]
