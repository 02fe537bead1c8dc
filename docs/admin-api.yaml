openapi: 3.1.0
info:
  title: toolgate admin API
  version: "1"
  description: >-
    What the commands and the console use, on the admin port. A later release only adds to it.
    A member gets only what is their own.
    Times are UTC. A time in a query may also be a date, `today`, or how long ago, such as 2h. Ids are whole.
security: [{token: []}]
paths:
  /api/status:
    get:
      summary: The version, configuration, mode and request counts
      responses:
        "200": {description: The status, content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}}
        default: &problem {$ref: "#/components/responses/Problem"}
  /api/questions:
    get:
      summary: The questions that wait, oldest first
      parameters:
        - {name: unless, in: query, schema: &text {type: string}, description: An earlier ETag. The reply waits up to 25 seconds for the list to differ. The credential has to hold at its end too.}
      responses:
        "200":
          description: The questions
          headers: {ETag: {schema: *text}}
          content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Question"}}}}
        default: *problem
  /api/questions/{id}/answer:
    post:
      summary: Answer a question. The first answer wins, and a later one gets 404.
      parameters: [&id {name: id, in: path, required: true, schema: *text}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [answer]
              properties:
                answer: {enum: [allow, deny, halt]}
                remember: {type: boolean, description: With allow. The same is allowed for the rest of the session.}
                always: {type: boolean, description: "With allow. It stores the exceptions in the question's `always`, and gets 400 if that is null."}
                reason: {type: [string, "null"], description: With deny or halt. The model is told.}
      responses:
        "200": {description: The question, content: {application/json: {schema: {$ref: "#/components/schemas/Question"}}}}
        default: *problem
  /api/questions/{id}/ending:
    get:
      summary: What became of a question, as a sentence. It is null while the question waits.
      parameters: [*id]
      responses:
        "200": {description: The ending, content: {application/json: {schema: {type: object, properties: {ending: {type: [string, "null"]}}}}}}
        default: *problem
  /api/events:
    get:
      summary: A page of the audit log. One call reads at most 20,000 events.
      parameters:
        - {name: after, in: query, schema: &count {type: integer}, description: Go forwards from this position.}
        - {name: before, in: query, schema: *count, description: Go backwards from this position. The default is from the end.}
        - {name: limit, in: query, schema: {type: integer, default: 100, maximum: 1000}}
        - {name: checkpoints, in: query, schema: {type: boolean}}
        - &since {name: since, in: query, schema: *text}
        - {name: until, in: query, schema: *text}
        - &principal {name: principal, in: query, schema: *text}
        - &agent {name: agent, in: query, schema: *text}
        - &session {name: session, in: query, schema: *text}
        - {name: tool, in: query, schema: *text}
        - {name: effect, in: query, schema: &effect {enum: [allow, ask, deny, halt]}}
        - {name: rule, in: query, schema: *text}
        - {name: text, in: query, schema: *text}
        - {name: type, in: query, schema: *text}
      responses:
        "200":
          description: The page
          content:
            application/json:
              schema:
                type: object
                required: [events, reached, has_more]
                properties:
                  events: {$ref: "#/components/schemas/Events"}
                  reached: {type: [integer, "null"], description: The position to go on from.}
                  has_more: &flag {type: boolean}
        default: *problem
  /api/events/{id}:
    get:
      summary: The events that have this id or this reference
      parameters:
        - *id
        - {name: passages, in: query, schema: *flag, description: "Add each event's trail, where its passages are still stored."}
      responses:
        "200": {description: The events, content: {application/json: {schema: {$ref: "#/components/schemas/Events"}}}}
        default: *problem
  /api/ids:
    get:
      summary: The ids that have some start, among those that the caller may see. If there are over ten, some may be left out.
      parameters:
        - {name: of, in: query, required: true, schema: {enum: [event, question, session, sub_agent]}, description: With `event` come the references of notices.}
        - {name: start, in: query, required: true, schema: *text, description: Its letter case counts.}
        - *principal
      responses:
        "200": {description: The ids, content: {application/json: {schema: {type: array, items: *text}}}}
        default: *problem
  /api/sessions:
    get:
      summary: Sessions with their totals, latest first
      parameters:
        - *session
        - *principal
        - *agent
        - {name: sub_agents, in: query, schema: *flag, description: Sub-agents in place of whole sessions.}
        - {name: before, in: query, schema: *text, description: The `last` of the session to go on from.}
        - {name: limit, in: query, schema: {type: integer, default: 50}}
      responses:
        "200": {description: The sessions, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Session"}}}}}
        default: *problem
  /api/sessions/stop:
    post:
      summary: Cancel a session's requests, and halt it until it is resumed
      requestBody: &target
        required: true
        content: {application/json: {schema: {type: object, required: [session], properties: {session: *text, principal: &maybe {type: [string, "null"]}}}}}
      responses: &switched
        "200":
          description: The mode in force. A stop holds in every mode.
          content: {application/json: {schema: {type: object, required: [mode], properties: {mode: &mode {enum: [enforce, yolo, observe]}}}}}
        default: *problem
  /api/sessions/resume:
    post: {summary: Let a stopped session go on, requestBody: *target, responses: *switched}
  /api/grants:
    get:
      summary: What is allowed for the rest of a session
      parameters: [*session, *principal]
      responses:
        "200": {description: The grants, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Grant"}}}}}
        default: *problem
  /api/grants/{id}/revoke:
    post:
      summary: Take a grant back
      parameters: [*id]
      responses:
        "200": {description: The grant, content: {application/json: {schema: {$ref: "#/components/schemas/Grant"}}}}
        default: *problem
  /api/exceptions:
    get:
      summary: The exceptions in files, and then the stored ones. A member gets those that are for them.
      responses:
        "200": {description: The exceptions, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Exception"}}}}}
        default: *problem
  /api/exceptions/{id}/confirm:
    post:
      summary: Let a stored exception hold beyond its session. For its principal and for admins.
      parameters: [*id]
      responses: &exception
        "200": {description: The exception as it was, content: {application/json: {schema: {$ref: "#/components/schemas/Exception"}}}}
        default: *problem
  /api/exceptions/{id}/remove:
    post: {summary: Remove a stored exception. For its principal and for admins., parameters: [*id], responses: *exception}
  /api/exception-suggestions:
    get:
      summary: Exceptions for the questions that were allowed again and again, and never denied. A member gets those for their own.
      parameters:
        - {name: since, in: query, schema: {type: string, default: 30d}}
        - {name: times, in: query, schema: {type: integer, default: 3}, description: How often one must have been allowed.}
      responses:
        "200":
          description: The suggestions, most often allowed first. Each also has the lists of an exception.
          content:
            application/json:
              schema:
                type: array
                items:
                  type: object
                  required: [rule, covers, allowed, last_allowed, toml]
                  properties: {rule: *text, covers: *text, allowed: {type: integer}, last_allowed: *text, toml: *text}
        default: *problem
  /api/tools:
    get:
      summary: The tools that requests have declared, by server and name
      parameters:
        - &tool {name: name, in: query, schema: *text, description: "A tool's name, in any agent's spelling."}
        - &server {name: server, in: query, schema: *text}
        - *principal
        - *agent
        - {name: flagged, in: query, schema: *flag, description: "Only those that have changed, have invisible characters, or break a rule."}
      responses:
        "200": {description: The tools, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Tool"}}}}}
        default: *problem
  /api/tool-versions:
    get:
      summary: The 20 newest definitions, each with its difference from the one before
      parameters: [*tool, *server, *principal, *agent]
      responses:
        "200": {description: The definitions, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/ToolVersion"}}}}}
        default: *problem
  /api/tallies:
    get:
      summary: Totals for each hour. The default is the last 24.
      parameters: [*since]
      responses:
        "200":
          description: The totals
          content:
            application/json:
              schema:
                type: array
                items:
                  type: object
                  required: [hour, measure, name, amount]
                  properties:
                    hour: {type: string, examples: [2026-12-25T09]}
                    measure: {type: string, examples: [calls, verdicts, rule, hook, tokens, cost]}
                    name: {type: string, description: "The agent, effect, rule's id, hook's source, or input or output. A verdict that observe mode let through is named observed."}
                    amount: {type: number}
        default: *problem
  /api/gaps:
    get:
      summary: The unrecognised clients of the last 7 days, and the tools that no profile explains.
      responses:
        "200":
          description: A client with requests and no calls, and any such tool, is a gap.
          content:
            application/json:
              schema:
                type: object
                required: [now, clients, tools]
                properties:
                  now: {type: string}
                  clients:
                    type: array
                    items:
                      type: object
                      required: [user_agent, requests, calls]
                      properties: {user_agent: {type: string}, requests: {type: integer}, calls: {type: integer}}
                  tools:
                    type: array
                    items:
                      type: object
                      required: [agent, name, calls]
                      properties: {agent: {type: string}, name: {type: string}, calls: {type: integer}}
        default: *problem
  /api/report:
    get:
      summary: What happened in a period, as `toolgate report --json` prints it. The default is the last 24 hours.
      parameters: [*since, {name: until, in: query, schema: *text}, *principal]
      responses:
        "200": {description: The report, content: {application/json: {schema: {$ref: "#/components/schemas/Report"}}}}
        default: *problem
  /api/spending:
    get:
      summary: A period's cost, as `toolgate report --by` prints it. The default is the last 30 days by group. A member gets only their own.
      parameters: &spending
        - {name: by, in: query, schema: &dimension {enum: [group, principal, project, model, agent]}}
        - *since
        - {name: until, in: query, schema: *text}
        - *principal
      responses:
        "200": {description: The bill, content: {application/json: {schema: {$ref: "#/components/schemas/Spending"}}}}
        default: *problem
  /api/spending.csv:
    get:
      summary: Its rows, for a spreadsheet
      parameters: *spending
      responses:
        "200": {description: The rows, content: {text/csv; charset=utf-8: {}}}
        default: *problem
  /api/policy:
    get:
      summary: The rules and hooks in force, with their hits in the last 30 days
      responses:
        "200": {description: The policy, content: {application/json: {schema: {$ref: "#/components/schemas/Policy"}}}}
        default: *problem
  /api/replicas:
    get:
      summary: The gateways on this store, with their versions and policies. For auditors and admins.
      responses:
        "200":
          description: The replicas. One that reports nothing, as version 0.1.0 does, has null for all but the first two fields.
          content:
            application/json:
              schema:
                type: array
                items:
                  type: object
                  required: [id, is_answering, host, version, policy, config_error]
                  properties:
                    id: {type: string, description: It is new at each start.}
                    is_answering: {type: boolean, description: It has answered this request.}
                    host: {type: [string, "null"]}
                    version: {type: [string, "null"]}
                    policy: {type: [string, "null"], description: The digest of the configuration in force.}
                    config_error: {type: [string, "null"], description: Why its files as they are now are not in force.}
        default: *problem
  /api/check:
    get:
      summary: What the rules say to a call. No hook runs.
      parameters:
        - {name: call, in: query, required: true, schema: *text, description: "A command, or a call such as Read(.env)."}
        - {name: cwd, in: query, schema: *text, description: "An absolute folder, or one that starts at ~. The default is ~/project, and a relative one is refused."}
        - {name: prompt, in: query, schema: *text, description: What the person has typed before the call.}
        - {name: outside, in: query, schema: *text, description: The text of a page that the agent has read before the call.}
      responses:
        "200":
          description: The verdict, and each action
          content:
            application/json:
              schema:
                type: object
                required: [effect, rule, reason, actions]
                properties:
                  effect: *effect
                  rule: *maybe
                  reason: *maybe
                  cwd: *maybe
                  actions: {type: array, items: {type: object, properties: {effect: *maybe, action: *text, what: *text, why: *maybe}}}
                  exceptions: {type: array, description: "The narrowest that would let it through, each as lines of TOML.", items: {type: array, items: *text}}
                  trail: {$ref: "#/components/schemas/Trail"}
        default: *problem
  /api/keys:
    get:
      summary: The keys, without their secrets. For auditors and admins.
      responses: &keys
        "200": {description: The keys, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Key"}}}}}
        default: *problem
    post:
      summary: Make a key. For admins.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name]
              properties: {name: *text, groups: &texts {type: array, items: *text}, expires: {type: string, examples: [90d]}, console: *flag}
      responses:
        "200": {description: "The key, with its secret", content: {application/json: {schema: {$ref: "#/components/schemas/Key"}}}}
        default: *problem
  /api/keys/revoke:
    post:
      summary: Revoke the key with an id, or all keys of a name. For admins.
      requestBody: {required: true, content: {application/json: {schema: {type: object, required: [key], properties: {key: *text}}}}}
      responses: *keys
  /api/principals:
    get:
      summary: Everybody who has used the gateway, has a key or is disabled. For auditors and admins.
      responses:
        "200":
          description: By name
          content:
            application/json:
              schema:
                type: array
                items:
                  type: object
                  required: [principal, disabled, last_used, groups, agents, keys]
                  properties:
                    principal: *text
                    disabled: *flag
                    last_used: *maybe
                    groups: *texts
                    keys: {type: integer, description: How many of their keys hold.}
                    agents: {type: array, items: {type: object, required: [agent, version, last_used], properties: {agent: *text, version: *maybe, last_used: *text}}}
        default: *problem
  /api/principals/disable:
    post:
      summary: Refuse every credential of a name. It returns once that holds on every replica. For admins.
      requestBody: &person {required: true, content: {application/json: {schema: {type: object, required: [name], properties: {name: *text}}}}}
      responses: &name-switched
        "200":
          description: Whether the name was in the other state before, and whether anybody has used it
          content: {application/json: {schema: {type: object, required: [changed, known], properties: {changed: *flag, known: *flag}}}}
        default: *problem
  /api/principals/enable:
    post:
      summary: Undo that. For admins.
      requestBody: *person
      responses: *name-switched
  /api/principals/erase:
    post:
      summary: Remove all that is about a person. It cannot be undone. For admins.
      requestBody: *person
      responses:
        "200":
          description: What was erased
          content:
            application/json:
              schema:
                type: object
                required: [events, redacted, mentions, damaged, disabled, known, free_space_error, in_postgres]
                properties:
                  events: {type: integer, description: The person's own.}
                  redacted: {type: integer, description: Events of others that have lost the name.}
                  mentions: {type: integer, description: Events of others that keep it in their own calls.}
                  damaged: {type: integer, description: Lines that were not intact before.}
                  disabled: *flag
                  known: {type: boolean, description: False if nobody has used the name.}
                  free_space_error: {type: [string, "null"], description: Why the database's files may still hold what was removed.}
                  in_postgres: *flag
        default: *problem
  /api/audit-columns:
    get:
      summary: Check the columns by which the next few events are looked up, as `audit verify` does. For auditors and admins.
      parameters:
        - {name: after, in: query, schema: {type: integer, default: 0}, description: The `reached` of the call before.}
      responses:
        "200":
          description: The position of the last event that was checked, which is null at the end of the log, and what is wrong with that event
          content: {application/json: {schema: {type: object, required: [reached, fault], properties: {reached: {type: [integer, "null"]}, fault: *maybe}}}}
        default: *problem
  /api/audit-checkpoint:
    post:
      summary: Sign the log as it is now, and give the latest checkpoint. For auditors and admins.
      responses:
        "200": {description: Its line, content: {application/json: {schema: {type: object, required: [line], properties: {line: *text}}}}}
        default: *problem
  /api/audit-export:
    get:
      summary: The sealed export of a period, which `audit verify --file` checks. For auditors and admins.
      parameters: [*since, {name: until, in: query, schema: *text}]
      responses:
        "200": {description: "JSON lines. The last has the type `period_end`, and is missing if the log is not intact.", content: {application/x-ndjson: {}}}
        default: *problem
  /api/audit-feed:
    get:
      summary: The next events after a cursor, for a collector. For auditors and admins.
      parameters:
        - {name: after, in: query, schema: {type: string, default: "0"}, description: The `cursor` of the call before.}
        - {name: limit, in: query, schema: {type: integer, default: 1000, maximum: 1000}}
      responses:
        "200":
          description: The events, which are none at the end of the log, and the cursor after them
          content:
            application/json:
              schema:
                type: object
                required: [events, cursor]
                properties:
                  events: {type: array, items: {type: object, required: [position, line], properties: {position: *count, line: *text}}}
                  cursor: *text
        "409": *problem
        "410": *problem
        default: *problem
  /api/audit-keys:
    get:
      summary: The public keys that the log's writers have registered. For auditors and admins.
      responses:
        "200": {description: The keys in hex, content: {application/json: {schema: *texts}}}
        default: *problem
  /api/login:
    post:
      summary: Redeem the identity provider's one-time code for `toolgate login`
      security: []
      requestBody:
        required: true
        content:
          application/x-www-form-urlencoded:
            schema:
              type: object
              required: [grant_type, code_verifier]
              properties:
                grant_type: {enum: [authorization_code, "urn:ietf:params:oauth:grant-type:device_code"]}
                code: *text
                redirect_uri: *text
                device_code: *text
                code_verifier: *text
      responses:
        "200":
          description: The provider's access_token, id_token and refresh_token, and the secret for this API. The provider's errors come back with status 400.
          content: {application/json: {schema: {type: object, required: [toolgate_login], properties: {toolgate_login: *text}}}}
        default: *problem
  /api/me:
    get:
      summary: The caller's name, groups and role
      responses:
        "200": {description: The caller, content: {application/json: {schema: {type: object, required: [principal, groups, role], properties: {principal: *text, groups: {type: array, items: *text}, role: {enum: [member, auditor, admin]}}}}}}
        default: *problem
  /api/sign-in-links:
    post:
      summary: Make a link that signs one browser in
      responses:
        "200": {description: The link, content: {application/json: {schema: {type: object, required: [url], properties: {url: *text, expires: *text}}}}}
        default: *problem
  /api/sign-out:
    post:
      summary: End the caller's sign-in, of a browser or of `toolgate login`
      responses:
        "200": {description: Done, content: {application/json: {schema: {type: object}}}}
        default: *problem
  /api/openapi.yaml:
    get:
      summary: This description
      responses:
        "200": {description: It, content: {application/yaml: {}}}
        default: *problem
components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: "The file admin-token in data_dir, a console key, or the secret of /api/login followed by a dot and a current token."}
  responses:
    Problem:
      description: What is wrong, and what to do
      content: {application/json: {schema: {type: object, required: [error], properties: {error: *text}}}}
  schemas:
    Status:
      type: object
      required: [version, listen, config, config_error, mode, requests, failed_audit_writes]
      properties:
        version: *text
        listen: *text
        config: *text
        config_error: {type: [string, "null"], description: Why the files as they are now are not in force.}
        mode: *mode
        requests: {type: object, description: "Since the start, by agent.", additionalProperties: *count}
        failed_audit_writes: *count
    Scopes:
      type: array
      items: {type: object, required: [tool, action, path], properties: {tool: *text, action: *text, path: *text}}
    Question:
      type: object
      required: [id, time, expires, ref, principal, agent, session, tool, input, reason]
      properties:
        id: *text
        time: *text
        expires: *text
        ref: *text
        principal: *text
        agent: *text
        session: *text
        sub_agent: *text
        parent: *maybe
        trace: {type: [object, "null"]}
        cwd: *maybe
        run: {type: string, description: The id of the `toolgate run` that it comes from.}
        tool: *text
        input: {description: "What would run, after any rewrite."}
        is_rewritten: *flag
        said: {type: string, description: The end of the model's text before the call.}
        exhibits:
          description: The input for a person, part by part. Marks are the byte ranges that raised the question.
          type: array
          items:
            type: object
            properties:
              kind: {enum: [command, program, diff, url, path, input]}
              title: *text
              folder: *maybe
              text: *text
              marks: {type: array, items: {type: object, properties: {start: *count, end: *count}}}
              fields: {type: array, items: {type: array, items: *text}}
              warnings: *texts
        actions: {$ref: "#/components/schemas/Scopes"}
        approvers: {type: array, items: *texts, description: Whoever answers has to be in one group of each list.}
        excludes_asker: {const: true, description: The principal whose call it is cannot answer.}
        rule: *maybe
        reason: {type: string, description: "Every reason for asking, parted by a semicolon and a line break."}
        trail: {$ref: "#/components/schemas/Trail"}
        remembers: {$ref: "#/components/schemas/Scopes"}
        not_remembered: {type: [string, "null"], description: Why a yes cannot be remembered.}
        always:
          description: What "Always allow" would store, or null where it is not offered.
          type: [object, "null"]
          required: [covers, project, exceptions]
          properties:
            covers: {type: string, description: One sentence. Show it to the person before they answer.}
            project: *text
            exceptions:
              type: array
              items: {type: object, properties: {key: *text, rule: *text, tool: *text, action: *text, path: *text, lasts_seconds: {type: [integer, "null"]}}}
        not_always: {type: [string, "null"], description: Why it is not offered.}
    Trail:
      description: Where the names in a call came from.
      type: array
      items:
        type: object
        required: [name, source, step, is_named]
        properties:
          sentence: {type: string, description: "The other fields for a person, in a question or a check."}
          name: *text
          source: *text
          step: *count
          is_named: *flag
          passage: {type: string, description: "Outside content, with its secrets masked. Show it only as quoted text."}
    Events:
      type: array
      items:
        type: object
        required: [position, line]
        properties:
          position: *count
          line: {type: string, description: "The event as it was hashed; `toolgate audit schema` describes it."}
          trail: {$ref: "#/components/schemas/Trail"}
    Session:
      type: object
      required: [session, principal, agent, first, last]
      properties:
        session: *text
        principal: *text
        sub_agent: *text
        parent: *text
        agent: *text
        cwd: *maybe
        first: *text
        last: *text
        requests: *count
        calls: *count
        stopped: {type: integer, description: The calls that were denied or halted.}
        input_tokens: *count
        output_tokens: *count
        cost_usd: {type: [number, "null"]}
        stopped_by: *maybe
    Amounts:
      description: docs/spending.md describes the fields.
      type: object
      required: [cost_usd, budget_estimate_usd, requests, input_tokens, output_tokens, hidden_requests, side_requests, estimated_requests, family_priced_requests, unpriced_requests, unreported_requests]
      properties:
        cost_usd: {type: number}
        budget_estimate_usd: {type: number}
        requests: *count
        input_tokens: *count
        output_tokens: *count
        hidden_requests: *count
        side_requests: *count
        estimated_requests: *count
        family_priced_requests: *count
        unpriced_requests: *count
        unreported_requests: *count
    Spending:
      type: object
      required: [by, since, until, principal, totals, rows, erased_events, notes]
      properties:
        by: *dimension
        since: *text
        until: *maybe
        principal: *maybe
        totals: {$ref: "#/components/schemas/Amounts"}
        rows:
          type: array
          items:
            $ref: "#/components/schemas/Amounts"
            required: [name, unnamed]
            properties: {name: *text, unnamed: {type: boolean}}
        erased_events: *count
        notes: {type: array, items: *text}
    Report:
      type: object
      required: [since, until, totals, halts, sessions, rules, calls, earlier_calls]
      properties:
        since: *text
        until: *maybe
        totals: {$ref: "#/components/schemas/Totals"}
        halts: {type: object, description: "How many turns were halted, by the cause.", additionalProperties: *count}
        sessions:
          type: array
          items:
            $ref: "#/components/schemas/Totals"
            required: [session, title, first_prompt, principal, agent, cwd, first, last]
            properties: {session: *text, title: *maybe, first_prompt: *maybe, principal: *text, agent: *text, cwd: *maybe, first: *text, last: *text}
        rules:
          type: array
          items:
            $ref: "#/components/schemas/Interruptions"
            required: [rule, by]
            properties:
              rule: *maybe
              by: &cause {type: string, description: "The word rule, or ask for a question that no rule has raised, or else the verdict's own `by`."}
        calls:
          description: The latest 200 that were denied, halted or asked about.
          type: array
          items:
            type: object
            required: [id, time, principal, session, call, effect, rule, by, answer, via]
            properties: {id: *text, time: *text, principal: *text, session: *text, call: *text, effect: *effect, rule: *maybe, by: *cause, answer: *maybe, via: *maybe}
        earlier_calls: *count
    Totals:
      $ref: "#/components/schemas/Interruptions"
      required: [requests, input_tokens, output_tokens, cost_usd, unpriced_requests, calls]
      properties: {requests: *count, input_tokens: *count, output_tokens: *count, cost_usd: {type: [number, "null"]}, unpriced_requests: *count, calls: *count}
    Interruptions:
      type: object
      required: [denied, halted, asked, approved, observed, waited_seconds]
      properties: {denied: *count, halted: *count, asked: *count, approved: *count, observed: *count, waited_seconds: {type: number}}
    Grant:
      type: object
      required: [id, time, principal, session, tool, action, path]
      properties: {id: *text, time: *text, principal: *text, session: *text, tool: *text, action: *text, path: *text}
    Exception:
      type: object
      required: [id, state, rule, covers, projects, groups, principals, expires, last_used, source]
      properties:
        id: *text
        state: {enum: [active, unconfirmed, expired, forbidden]}
        rule: *text
        covers: {type: string, description: "The actions that it is for, in words."}
        match: *texts
        commands: *texts
        destinations: *texts
        projects: *texts
        groups: *texts
        principals: *texts
        expires: *maybe
        last_used: *maybe
        source: {type: [string, "null"], description: "Its file and line, or null for a stored one."}
        reason: *maybe
        created: *maybe
        answered_by: *maybe
        session: {type: [string, "null"], description: The one in which it holds while it is unconfirmed.}
    ToolUsers:
      type: array
      items:
        type: object
        required: [principal, agent, digest, first, last]
        properties: {principal: *text, agent: *text, digest: *text, first: *text, last: *text}
    Tool:
      type: object
      required: [name, server, digest, first, last, versions, changed, invisible, policy, used_by]
      properties:
        name: *text
        server: *maybe
        digest: {type: string, description: Of the definition that was seen last.}
        first: *text
        last: {type: string, description: It may be up to an hour behind.}
        versions: *count
        changed: {type: [string, "null"], description: When a definition last followed another.}
        invisible: &invisible {type: array, items: *text, description: "Code points, such as U+200B."}
        policy: &standing {type: [string, "null"], description: "The word pinned, or the id of the rule that it breaks."}
        used_by: {$ref: "#/components/schemas/ToolUsers"}
    ToolVersion:
      type: object
      required: [name, server, digest, first, last, invisible, policy, used_by, description, schema, earlier_digest, diff]
      properties:
        name: *text
        server: *maybe
        digest: *text
        first: *text
        last: *text
        invisible: *invisible
        policy: *standing
        used_by: {$ref: "#/components/schemas/ToolUsers"}
        description: {type: string, description: "Masked, and with escapes for invisible characters."}
        schema: {type: string, description: "The same for its schema and its other fields, as indented JSON."}
        earlier_digest: *maybe
        diff: *maybe
    Key:
      type: object
      required: [id, kind, principal, groups, created, expires]
      properties: {id: *text, key: *text, kind: {enum: [agent, console]}, principal: *text, groups: *texts, created: *text, expires: *maybe, last_used: *maybe}
    Policy:
      type: object
      required: [mode, default, unreadable, error, rules, hooks]
      properties:
        mode: *mode
        default: *effect
        unreadable: *effect
        error: *maybe
        rules:
          type: array
          items:
            type: object
            properties:
              id: *text
              effect: *effect
              observed: *flag
              match: *texts
              for: *texts
              approvers: *texts
              self_approval: *flag
              except: *texts
              when: *maybe
              reason: *maybe
              source: *text
              hits: *count
        hooks: {type: array, items: {type: object, properties: {event: *text, matcher: *text, command: *text, source: *text, hits: *count}}}
