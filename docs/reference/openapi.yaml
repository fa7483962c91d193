openapi: 3.1.0
info:
  title: vaultproxy control API
  version: "1"
  description: >-
    Served on the Unix socket control.sock in the state directory, where every operation is open and
    no token is sent, and on the policy's control listener, where an operation needs a token with
    the scope that its security names. A connection carries one request. In a request, null means
    absent and an unknown member is an error. Later versions may add members to replies.
servers:
  - url: https://{host}:{port}
    description: The control listener.
    variables: {host: {default: localhost}, port: {default: "8444"}}
  - url: http://localhost
    description: The Unix socket.
tags:
  - name: local
    description: Only on the Unix socket. No token opens these.

paths:
  /v1/status:
    get:
      operationId: getStatus
      summary: Describe the running proxy
      tags: [local]
      security: []
      responses:
        "200":
          description: Its state.
          content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/credentials:
    get:
      operationId: listCredentials
      summary: List credentials and guards
      security: [{token: [provisioning]}]
      parameters:
        - $ref: "#/components/parameters/OwnerFilter"
        - name: local
          in: query
          description: Only the credentials that read a file or run a command on the proxy's machine.
          schema: {type: boolean}
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/After"
      responses:
        "200":
          description: Sorted by name and owner.
          content:
            application/json:
              schema:
                oneOf:
                  - {type: array, items: {$ref: "#/components/schemas/Credential"}}
                  - type: object
                    required: [items, next]
                    properties:
                      items: {type: array, items: {$ref: "#/components/schemas/Credential"}}
                      next: {$ref: "#/components/schemas/Next"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/credentials/{name}:
    parameters:
      - $ref: "#/components/parameters/Name"
    put:
      operationId: putCredential
      summary: Store or replace a credential
      description: >-
        With a token, the kinds that read a file or run a command are refused, and so are the
        proxy's own credentials, client-credentials with a client, and private providers that the
        policy does not list.
      security: [{token: [provisioning]}]
      parameters:
        - $ref: "#/components/parameters/Owner"
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/CredentialRequest"}}}
      responses:
        "200":
          description: It replaced one.
          content: {application/json: {schema: {$ref: "#/components/schemas/StoredCredential"}}}
        "201":
          description: It is new.
          content: {application/json: {schema: {$ref: "#/components/schemas/StoredCredential"}}}
        "409": {$ref: "#/components/responses/NameConflict"}
        default: {$ref: "#/components/responses/Failure"}
    delete:
      operationId: removeCredential
      summary: Remove a credential or a guard
      security: [{token: [provisioning]}]
      parameters:
        - $ref: "#/components/parameters/Owner"
        - $ref: "#/components/parameters/Revoke"
      responses:
        "200":
          description: As it was, with the state removed.
          content: {application/json: {schema: {$ref: "#/components/schemas/RemovedCredential"}}}
        "404": {$ref: "#/components/responses/NoSuchCredential"}
        "409": {$ref: "#/components/responses/CredentialCannot"}
        "502": {$ref: "#/components/responses/ProviderFailed"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/refresh/{name}:
    parameters:
      - $ref: "#/components/parameters/Name"
    post:
      operationId: refreshCredential
      summary: Renew a credential's token now
      security: [{token: [provisioning]}]
      parameters:
        - $ref: "#/components/parameters/Owner"
      responses:
        "200":
          description: It has a new token.
          content: {application/json: {schema: {$ref: "#/components/schemas/Credential"}}}
        "404": {$ref: "#/components/responses/NoSuchCredential"}
        "409": {$ref: "#/components/responses/CredentialCannot"}
        "502": {$ref: "#/components/responses/ProviderFailed"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/guards/{name}:
    parameters:
      - $ref: "#/components/parameters/Name"
    put:
      operationId: putGuard
      summary: Store or replace a value that no request may carry
      description: With an owner, it binds only that owner's sessions.
      security: [{token: [provisioning]}]
      parameters:
        - $ref: "#/components/parameters/Owner"
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/GuardRequest"}}}
      responses:
        "200":
          description: It replaced one.
          content: {application/json: {schema: {$ref: "#/components/schemas/StoredCredential"}}}
        "201":
          description: It is new.
          content: {application/json: {schema: {$ref: "#/components/schemas/StoredCredential"}}}
        "409": {$ref: "#/components/responses/NameConflict"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/manifest:
    put:
      operationId: applyManifest
      summary: Apply a manifest of credentials, guards and client registrations, all or nothing
      description: Any fault or conflict is a 400.
      tags: [local]
      security: []
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Manifest"}}}
      responses:
        "200":
          description: What it changed.
          content: {application/json: {schema: {$ref: "#/components/schemas/AppliedManifest"}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/clients:
    get:
      operationId: listClients
      summary: List client registrations
      security: [{token: [provisioning]}]
      parameters:
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/After"
      responses:
        "200":
          description: Sorted by name.
          content:
            application/json:
              schema:
                oneOf:
                  - {type: array, items: {$ref: "#/components/schemas/Client"}}
                  - type: object
                    required: [items, next]
                    properties:
                      items: {type: array, items: {$ref: "#/components/schemas/Client"}}
                      next: {$ref: "#/components/schemas/Next"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/clients/{name}:
    parameters:
      - $ref: "#/components/parameters/Name"
    put:
      operationId: putClient
      summary: Store or replace a client registration
      tags: [local]
      security: []
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/ClientRequest"}}}
      responses:
        "200":
          description: It replaced one.
          content: {application/json: {schema: {$ref: "#/components/schemas/Client"}}}
        "201":
          description: It is new.
          content: {application/json: {schema: {$ref: "#/components/schemas/Client"}}}
        "409": {$ref: "#/components/responses/ClientInUse"}
        default: {$ref: "#/components/responses/Failure"}
    delete:
      operationId: removeClient
      summary: Remove a client registration
      tags: [local]
      security: []
      responses:
        "200":
          description: As it was, with the state removed.
          content: {application/json: {schema: {$ref: "#/components/schemas/Client"}}}
        "404": {$ref: "#/components/responses/NoSuchClient"}
        "409": {$ref: "#/components/responses/ClientInUse"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/owners/{owner}:
    parameters:
      - $ref: "#/components/parameters/OwnerInPath"
    delete:
      operationId: removeOwner
      summary: Remove an owner's credentials and guards, and revoke their sessions
      security: [{token: [provisioning]}]
      parameters:
        - $ref: "#/components/parameters/Revoke"
      responses:
        "200":
          description: What was removed and revoked.
          content: {application/json: {schema: {$ref: "#/components/schemas/RemovedOwner"}}}
        "502": {$ref: "#/components/responses/ProviderFailed"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/budget:
    delete:
      operationId: resetBudget
      summary: Let an owner's budget start again
      description: Without an owner, the budget of the sessions that have none.
      security: [{token: [provisioning]}]
      parameters:
        - $ref: "#/components/parameters/Owner"
      responses:
        "200":
          description: It starts again.
          content: {application/json: {schema: {$ref: "#/components/schemas/BudgetReset"}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/tenants/{tenant}/budget:
    parameters:
      - {name: tenant, in: path, required: true, schema: {type: string}}
    delete:
      operationId: resetTenantBudget
      summary: Let a tenant's budget start again
      description: No token that is confined to a tenant may do this.
      security: [{token: [provisioning]}]
      responses:
        "200":
          description: It starts again.
          content: {application/json: {schema: {$ref: "#/components/schemas/TenantBudgetReset"}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/sessions:
    get:
      operationId: listSessions
      summary: List sessions
      description: The active and the damaged ones. Those that have ended are kept for a day.
      security: [{token: [sessions]}]
      parameters:
        - $ref: "#/components/parameters/OwnerFilter"
        - $ref: "#/components/parameters/All"
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/After"
      responses:
        "200":
          description: Oldest first.
          content:
            application/json:
              schema:
                oneOf:
                  - {type: array, items: {$ref: "#/components/schemas/Session"}}
                  - type: object
                    required: [items, next]
                    properties:
                      items: {type: array, items: {$ref: "#/components/schemas/Session"}}
                      next: {$ref: "#/components/schemas/Next"}
        default: {$ref: "#/components/responses/Failure"}
    post:
      operationId: createSession
      summary: Start a session
      description: >-
        If the policy file has just changed, this waits up to two seconds for it to be reloaded.
      security: [{token: [sessions]}]
      parameters:
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/SessionRequest"}}}
      responses:
        "200":
          description: The idempotency key had made it already.
          content: {application/json: {schema: {$ref: "#/components/schemas/CreatedSession"}}}
        "201":
          description: It is new.
          content: {application/json: {schema: {$ref: "#/components/schemas/CreatedSession"}}}
        "409": {$ref: "#/components/responses/SessionConflict"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/sessions/{id}:
    parameters:
      - $ref: "#/components/parameters/Id"
    get:
      operationId: getSession
      summary: Show a session and its budgets
      security: [{token: [sessions]}]
      responses:
        "200":
          description: The session.
          content: {application/json: {schema: {$ref: "#/components/schemas/ShownSession"}}}
        "404": {$ref: "#/components/responses/NoSuchSession"}
        default: {$ref: "#/components/responses/Failure"}
    delete:
      operationId: revokeSession
      summary: Revoke a session and its descendants
      description: >-
        It removes a damaged session, or revokes one that has only lost its labels or an ancestor.
      security: [{token: [sessions]}]
      responses:
        "200":
          description: Its streams are cut, or it had ended already.
          content: {application/json: {schema: {$ref: "#/components/schemas/RevokedSession"}}}
        "404": {$ref: "#/components/responses/NoSuchSession"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/sessions/{id}/renew:
    parameters:
      - $ref: "#/components/parameters/Id"
    post:
      operationId: renewSession
      summary: Move a session's end later
      description: >-
        The end never moves earlier, and never past renewable_until or the parent's end.
      security: [{token: [sessions]}]
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/RenewalRequest"}}}
      responses:
        "200":
          description: Every worker knows the new end.
          content: {application/json: {schema: {$ref: "#/components/schemas/RenewedSession"}}}
        "404": {$ref: "#/components/responses/NoSuchSession"}
        "409": {$ref: "#/components/responses/SessionConflict"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/approvals:
    get:
      operationId: listApprovals
      summary: List the requests that wait for a person
      description: The pending ones. Those that are decided are kept until they expire.
      security: [{token: [approvals]}]
      parameters:
        - $ref: "#/components/parameters/OwnerFilter"
        - $ref: "#/components/parameters/All"
        - name: session
          in: query
          description: Only those of this session and its descendants.
          schema: {type: string}
        - name: watch
          in: query
          description: >-
            A person is there to answer, for the next 3 seconds: for that session and its
            descendants, or else for that owner's sessions, or else for all.
          schema: {enum: ["1", "true", "false"]}
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/After"
      responses:
        "200":
          description: Oldest first.
          content:
            application/json:
              schema:
                oneOf:
                  - {type: array, items: {$ref: "#/components/schemas/Approval"}}
                  - type: object
                    required: [items, next]
                    properties:
                      items: {type: array, items: {$ref: "#/components/schemas/Approval"}}
                      next: {$ref: "#/components/schemas/Next"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/approvals/{id}:
    parameters:
      - $ref: "#/components/parameters/Id"
    get:
      operationId: getApproval
      summary: Show an approval and its preview
      security: [{token: [approvals]}]
      responses:
        "200":
          description: The approval.
          content: {application/json: {schema: {$ref: "#/components/schemas/Approval"}}}
        "404": {$ref: "#/components/responses/NoSuchApproval"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/approvals/{id}/approve:
    parameters:
      - $ref: "#/components/parameters/Id"
    post:
      operationId: approve
      summary: Let the request through
      security: [{token: [approvals]}]
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/ApproveRequest"}}}
      responses:
        "200":
          description: The decision is stored.
          content: {application/json: {schema: {$ref: "#/components/schemas/Approval"}}}
        "404": {$ref: "#/components/responses/NoSuchApproval"}
        "409": {$ref: "#/components/responses/ApprovalConflict"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/approvals/{id}/deny:
    parameters:
      - $ref: "#/components/parameters/Id"
    post:
      operationId: deny
      summary: Refuse the request
      security: [{token: [approvals]}]
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/DenyRequest"}}}
      responses:
        "200":
          description: The decision is stored.
          content: {application/json: {schema: {$ref: "#/components/schemas/Approval"}}}
        "404": {$ref: "#/components/responses/NoSuchApproval"}
        "409": {$ref: "#/components/responses/ApprovalConflict"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/mcp/pins:
    get:
      operationId: listPins
      summary: List the pinned MCP tools
      security: [{token: [approvals]}]
      parameters:
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/After"
      responses:
        "200":
          description: The pins.
          content:
            application/json:
              schema:
                oneOf:
                  - {type: array, items: {$ref: "#/components/schemas/Pin"}}
                  - type: object
                    required: [items, next]
                    properties:
                      items: {type: array, items: {$ref: "#/components/schemas/Pin"}}
                      next: {$ref: "#/components/schemas/Next"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/mcp/pins/{id}:
    parameters:
      - $ref: "#/components/parameters/Id"
    get:
      operationId: getPin
      summary: Show a pin, its definition and any change
      security: [{token: [approvals]}]
      responses:
        "200":
          description: The pin.
          content: {application/json: {schema: {$ref: "#/components/schemas/Pin"}}}
        "404": {$ref: "#/components/responses/NoSuchPin"}
        default: {$ref: "#/components/responses/Failure"}
    delete:
      operationId: forgetPin
      summary: Remove a pin
      security: [{token: [approvals]}]
      responses:
        "200":
          description: As it was, with the state forgotten.
          content: {application/json: {schema: {$ref: "#/components/schemas/Pin"}}}
        "404": {$ref: "#/components/responses/NoSuchPin"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/mcp/pins/{id}/accept:
    parameters:
      - $ref: "#/components/parameters/Id"
    post:
      operationId: acceptPin
      summary: Pin the changed definition
      security: [{token: [approvals]}]
      responses:
        "200":
          description: The pin.
          content: {application/json: {schema: {$ref: "#/components/schemas/Pin"}}}
        "404": {$ref: "#/components/responses/NoSuchPin"}
        "409": {$ref: "#/components/responses/NotChanged"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/mcp/pins/{id}/reject:
    parameters:
      - $ref: "#/components/parameters/Id"
    post:
      operationId: rejectPin
      summary: Drop the changed definition
      security: [{token: [approvals]}]
      responses:
        "200":
          description: The pin.
          content: {application/json: {schema: {$ref: "#/components/schemas/Pin"}}}
        "404": {$ref: "#/components/responses/NoSuchPin"}
        "409": {$ref: "#/components/responses/NotChanged"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/halt:
    post:
      operationId: halt
      summary: Stop all traffic, or an owner's, a tenant's or a credential's
      description: It answers 500 not_stored if the halt is in force and could not be stored.
      security: [{token: [sessions]}]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/HaltRequest"}}}
      responses:
        "200":
          description: It binds every worker.
          content: {application/json: {schema: {$ref: "#/components/schemas/Halt"}}}
        "409": {$ref: "#/components/responses/TooManyHalts"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/halts:
    get:
      operationId: listHalts
      summary: List the halts in force
      security: [{token: [sessions]}]
      parameters:
        - name: session
          in: query
          description: Only those that stop all of this session's requests.
          schema: {type: string}
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/After"
      responses:
        "200":
          description: The halts.
          content:
            application/json:
              schema:
                oneOf:
                  - {type: array, items: {$ref: "#/components/schemas/Halt"}}
                  - type: object
                    required: [items, next]
                    properties:
                      items: {type: array, items: {$ref: "#/components/schemas/Halt"}}
                      next: {$ref: "#/components/schemas/Next"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/resume:
    post:
      operationId: resume
      summary: Lift a halt
      description: A tenant's token with the scope sessions may also call it, for its own halts.
      tags: [local]
      security: []
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/HaltRequest"}}}
      responses:
        "200":
          description: What was lifted, and what remains.
          content: {application/json: {schema: {$ref: "#/components/schemas/Resumption"}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/profiles:
    get:
      operationId: listProfiles
      summary: List stored profiles
      security: [{token: [profiles]}]
      parameters:
        - $ref: "#/components/parameters/ProfileTenant"
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/After"
      responses:
        "200":
          description: Sorted by name and tenant. With no tenant, it has those of all.
          content:
            application/json:
              schema:
                oneOf:
                  - {type: array, items: {$ref: "#/components/schemas/StoredProfile"}}
                  - type: object
                    required: [items, next]
                    properties:
                      items: {type: array, items: {$ref: "#/components/schemas/StoredProfile"}}
                      next: {$ref: "#/components/schemas/Next"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/profiles/{name}:
    parameters:
      - $ref: "#/components/parameters/Name"
    get:
      operationId: getProfile
      summary: Show a stored profile, and check it again
      security: [{token: [profiles]}]
      parameters:
        - $ref: "#/components/parameters/ProfileTenant"
      responses:
        "200":
          description: It has the text that was put.
          content: {application/json: {schema: {$ref: "#/components/schemas/StoredProfile"}}}
        "404": {$ref: "#/components/responses/NoSuchProfile"}
        default: {$ref: "#/components/responses/Failure"}
    put:
      operationId: putProfile
      summary: Check a profile, and store it
      description: Live sessions keep the profile that they started with.
      security: [{token: [profiles]}]
      parameters:
        - $ref: "#/components/parameters/ProfileTenant"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              oneOf:
                - {type: object, required: [rules], description: As in vaultproxy.yaml(5).}
                - {type: object, required: [yaml], properties: {yaml: {type: string}}}
          application/yaml: {schema: {type: object, required: [rules]}}
      responses:
        "200":
          description: It was replaced.
          content: {application/json: {schema: {$ref: "#/components/schemas/StoredProfile"}}}
        "201":
          description: It is new.
          content: {application/json: {schema: {$ref: "#/components/schemas/StoredProfile"}}}
        "409":
          description: >-
            The name would mean two profiles for some owner (name_taken), or the tenant has no room
            (quota_exceeded).
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
                properties: {error: {enum: [name_taken, quota_exceeded]}}
        default: {$ref: "#/components/responses/Failure"}
    delete:
      operationId: removeProfile
      summary: Remove a stored profile
      description: Its sessions go on.
      security: [{token: [profiles]}]
      parameters:
        - $ref: "#/components/parameters/ProfileTenant"
      responses:
        "200":
          description: It was removed.
          content: {application/json: {schema: {$ref: "#/components/schemas/StoredProfile"}}}
        "404": {$ref: "#/components/responses/NoSuchProfile"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/tokens:
    get:
      operationId: listTokens
      summary: List the control listener's tokens
      tags: [local]
      security: []
      parameters:
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/After"
      responses:
        "200":
          description: Sorted by name.
          content:
            application/json:
              schema:
                oneOf:
                  - {type: array, items: {$ref: "#/components/schemas/Token"}}
                  - type: object
                    required: [items, next]
                    properties:
                      items: {type: array, items: {$ref: "#/components/schemas/Token"}}
                      next: {$ref: "#/components/schemas/Next"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/tokens/{name}:
    parameters:
      - $ref: "#/components/parameters/Name"
    post:
      operationId: createToken
      summary: Make a token
      tags: [local]
      security: []
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/TokenRequest"}}}
      responses:
        "201":
          description: The only reply that has the token.
          content: {application/json: {schema: {$ref: "#/components/schemas/CreatedToken"}}}
        "409": {$ref: "#/components/responses/NameConflict"}
        default: {$ref: "#/components/responses/Failure"}
    delete:
      operationId: revokeToken
      summary: Revoke a token
      description: It removes the token, which frees its name.
      tags: [local]
      security: []
      responses:
        "200":
          description: As it was, with the state revoked.
          content: {application/json: {schema: {$ref: "#/components/schemas/Token"}}}
        "404": {$ref: "#/components/responses/NoSuchToken"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/ca:
    get:
      operationId: getAuthority
      summary: Describe the CA and the next one
      tags: [local]
      security: []
      responses:
        "200":
          description: Both.
          content: {application/json: {schema: {$ref: "#/components/schemas/Authorities"}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/ca/pem:
    get:
      operationId: exportAuthority
      summary: Get the certificates that sandboxes must trust
      security: [{token: [sessions]}]
      responses:
        "200":
          description: The CA's root and, during a rotation, the next one's.
          content: {application/json: {schema: {$ref: "#/components/schemas/Pem"}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/ca/next:
    put:
      operationId: rotateAuthority
      summary: Make or import the next CA
      tags: [local]
      security: []
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/AuthorityRequest"}}}
      responses:
        "200":
          description: Both.
          content: {application/json: {schema: {$ref: "#/components/schemas/Authorities"}}}
        "409": {$ref: "#/components/responses/RotationConflict"}
        default: {$ref: "#/components/responses/Failure"}
    delete:
      operationId: cancelRotation
      summary: Drop the next CA
      tags: [local]
      security: []
      responses:
        "200":
          description: Both.
          content: {application/json: {schema: {$ref: "#/components/schemas/Authorities"}}}
        "409": {$ref: "#/components/responses/RotationConflict"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/ca/retire:
    post:
      operationId: retireAuthority
      summary: Let the next CA sign
      tags: [local]
      security: []
      responses:
        "200":
          description: Both.
          content: {application/json: {schema: {$ref: "#/components/schemas/Authorities"}}}
        "409": {$ref: "#/components/responses/RotationConflict"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/rekey:
    post:
      operationId: rekey
      summary: Change the master key; for vaultctl rekey only
      tags: [local]
      security: []
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/RekeyRequest"}}}
      responses:
        "200":
          description: The keys' ids.
          content: {application/json: {schema: {$ref: "#/components/schemas/Rekeyed"}}}
        "403": {$ref: "#/components/responses/WrongKey"}
        "409": {$ref: "#/components/responses/SameKey"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/reload:
    post:
      operationId: reloadPolicy
      summary: Put the policy file in force
      description: It answers once every worker has the new policy. Sessions keep their profiles.
      tags: [local]
      security: []
      responses:
        "200":
          description: The policy is in force. With `serving` false, vaultctl has only read it.
          content:
            application/json:
              schema:
                type: object
                required: [serving]
                properties:
                  serving: {type: boolean}
        "409": {$ref: "#/components/responses/PolicyRefused"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/backups:
    post:
      operationId: recordBackup
      summary: Record that vaultctl backup ran
      description: No route hands out a backup.
      tags: [local]
      security: []
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Backup"}}}
      responses:
        "200":
          description: It is in the audit log.
          content: {application/json: {schema: {$ref: "#/components/schemas/Backup"}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/console:
    post:
      operationId: linkConsole
      summary: Make a link that logs in to the console
      tags: [local]
      security: []
      responses:
        "200":
          description: The link.
          content: {application/json: {schema: {$ref: "#/components/schemas/ConsoleLink"}}}
        "409": {$ref: "#/components/responses/ConsoleOff"}
        default: {$ref: "#/components/responses/Failure"}
    delete:
      operationId: logOutConsole
      summary: End every link and login to the console
      tags: [local]
      security: []
      responses:
        "200":
          description: They have ended.
          content: {application/json: {schema: {$ref: "#/components/schemas/Nothing"}}}
        "409": {$ref: "#/components/responses/ConsoleOff"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/audit:
    get:
      operationId: searchAuditLog
      summary: Search the audit log's files at the replica that answers
      description: >-
        A line must meet every parameter. A page may be short or empty and still have a `next`.
        A tenant's token gets only its tenant's lines, without `chain`, `seq`, `key`, `prev` and `mac`,
        which would count the lines of others.
        A call searches at most 64 MiB of lines. A compressed file is unpacked from its start for each
        page, so rotate the log well before it reaches a gigabyte. Eight calls may be under way, two of
        them from one tenant, and more get 503.
        The reply names the replica that was searched as `covered`, and every other that has served from
        the same database as `missing`. A proxy with no replicas is called `local`, and one whose log
        goes to standard output covers nothing.
      security: [{token: [audit]}]
      parameters:
        - {name: session, in: query, schema: {type: string}}
        - $ref: "#/components/parameters/OwnerFilter"
        - {name: host, in: query, description: "A name, or *.NAME for those below it.", schema: {type: string}}
        - {name: decision, in: query, schema: {enum: [allow, deny]}}
        - {name: event, in: query, schema: {type: string}}
        - name: tag
          in: query
          description: KEY=VALUE, or KEY for any value.
          schema: {type: array, items: {type: string}}
        - {name: since, in: query, description: "RFC 3339, or an age such as 2h.", schema: {type: string}}
        - {name: until, in: query, description: The same. A line of that moment is left out., schema: {type: string}}
        - name: q
          in: query
          description: >-
            Words that must all be in the line, in either case of their ASCII letters. A URL stands
            for its host and its path.
          schema: {type: string}
        - {name: order, in: query, schema: {enum: [newest, oldest], default: newest}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
        - name: after
          in: query
          description: The `next` of the page before, which only the same running proxy can read.
          schema: {type: string}
      responses:
        "200":
          description: A page.
          content:
            application/json:
              schema:
                type: object
                required: [items, next, replicas]
                properties:
                  items: {type: array, items: {$ref: "#/components/schemas/AuditLine"}}
                  next: {type: [string, "null"]}
                  replicas:
                    type: object
                    required: [covered, missing]
                    properties:
                      covered: {type: array, items: {type: string}}
                      missing: {type: array, items: {type: string}}
                  warnings: {type: array, items: {type: string}}
        default: {$ref: "#/components/responses/Failure"}

  /v1/audit/{seq}:
    parameters:
      - $ref: "#/components/parameters/Seq"
    get:
      operationId: listAuditLines
      summary: Get up to 500 of the latest audit lines, from memory
      tags: [local]
      security: []
      responses:
        "200":
          description: Those after seq.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/AuditLine"}}
        default: {$ref: "#/components/responses/Failure"}

components:
  securitySchemes:
    token:
      type: http
      scheme: bearer
      description: From vaultctl token create. The scopes are provisioning, sessions, approvals, profiles and audit.

  parameters:
    Name: {name: name, in: path, required: true, schema: {$ref: "#/components/schemas/Name"}}
    Id: {name: id, in: path, required: true, schema: {type: string}}
    Seq: {name: seq, in: path, required: true, schema: {type: integer, minimum: 0}}
    OwnerInPath: {name: owner, in: path, required: true, schema: {type: string}}
    Owner:
      name: owner
      in: query
      description: Whose it is. Without this, it has no owner.
      schema: {type: string}
    ProfileTenant:
      name: tenant
      in: query
      description: Whose profile it is. The default is the token's tenant, or else none.
      schema: {type: string}
    OwnerFilter:
      name: owner
      in: query
      description: Only this owner's.
      schema: {type: string}
    Limit:
      name: limit
      in: query
      description: The reply is then a page of at most this many items, in place of the whole array.
      schema: {type: integer, minimum: 1, maximum: 1000}
    After:
      name: after
      in: query
      description: The `next` of the page before. It needs a limit.
      schema: {type: string}
    All:
      name: all
      in: query
      description: Also those that have ended or been decided.
      schema: {type: boolean}
    Revoke:
      name: revoke
      in: query
      description: First revoke the tokens at the provider, and remove nothing if that fails.
      schema: {type: boolean}
    IdempotencyKey:
      name: Idempotency-Key
      in: header
      description: The same as the body's idempotency_key.
      schema: {$ref: "#/components/schemas/IdempotencyKey"}

  responses:
    Failure:
      description: >-
        400, 413, 414 or 431 bad_request; 401 token_required; 403 wrong_scope, wrong_tenant or
        local_only; 404 no_such_route;
        405 method_not_allowed; 500 store_failed, not_stored, reply_too_large or
        ca_unavailable; 503 for the rest.
      content:
        application/json:
          schema:
            $ref: "#/components/schemas/Error"
            properties:
              error:
                enum: [bad_request, token_required, wrong_scope, local_only, no_such_route,
                       method_not_allowed, store_failed, not_stored, reply_too_large,
                       ca_unavailable, not_ready, not_running, audit_unavailable, halted,
                       overloaded, wrong_tenant]
    NoSuchCredential:
      description: The owner has no credential of that name.
      content:
        application/json:
          schema:
            $ref: "#/components/schemas/Error"
            properties: {error: {enum: [no_such_credential]}}
    NoSuchClient:
      description: There is no registration of that name.
      content:
        application/json:
          schema:
            $ref: "#/components/schemas/Error"
            properties: {error: {enum: [no_such_client]}}
    NoSuchSession:
      description: There is no such session, or it ended over a day ago.
      content:
        application/json:
          schema:
            $ref: "#/components/schemas/Error"
            properties: {error: {enum: [no_such_session]}}
    NoSuchApproval:
      description: There is no such approval, or it has expired or been voided.
      content:
        application/json:
          schema:
            $ref: "#/components/schemas/Error"
            properties: {error: {enum: [no_such_approval]}}
    NoSuchPin:
      description: There is no such pin.
      content:
        application/json:
          schema:
            $ref: "#/components/schemas/Error"
            properties: {error: {enum: [no_such_pin]}}
    NoSuchProfile:
      description: No profile of that name is stored.
      content:
        application/json:
          schema:
            $ref: "#/components/schemas/Error"
            properties: {error: {enum: [no_such_profile]}}
    NoSuchToken:
      description: There is no token of that name.
      content:
        application/json:
          schema:
            $ref: "#/components/schemas/Error"
            properties: {error: {enum: [no_such_token]}}
    NameConflict:
      description: >-
        A credential and a guard of one owner, or two tokens, would have one name (name_taken);
        another owner shares a credential of this name (already_shared); the owner has 512 guards
        (too_many_guards); or the quota of the token's tenant is full (quota_exceeded).
      content:
        application/json:
          schema:
            $ref: "#/components/schemas/Error"
            properties: {error: {enum: [name_taken, already_shared, too_many_guards, quota_exceeded]}}
    CredentialCannot:
      description: The credential has no way to do that.
      content:
        application/json:
          schema:
            $ref: "#/components/schemas/Error"
            properties: {error: {enum: [not_renewable, not_revocable]}}
    ProviderFailed:
      description: The provider failed or refused.
      content:
        application/json:
          schema:
            $ref: "#/components/schemas/Error"
            properties: {error: {enum: [refresh_failed, needs_login, revoke_failed]}}
    ClientInUse:
      description: Credentials use the registration, or its present token_url.
      content:
        application/json:
          schema:
            $ref: "#/components/schemas/Error"
            properties: {error: {enum: [client_in_use]}}
    SessionConflict:
      description: >-
        The idempotency key was used with another body; the session to renew, or the one that the
        key made, has ended; the address in listen is taken or cannot be bound; or the quota of the
        token's tenant is full.
      content:
        application/json:
          schema:
            $ref: "#/components/schemas/Error"
            properties: {error: {enum: [idempotency_conflict, session_ended, cannot_listen, quota_exceeded, pod_taken]}}
    ApprovalConflict:
      description: It is decided already, or cannot be remembered.
      content:
        application/json:
          schema:
            $ref: "#/components/schemas/Error"
            properties: {error: {enum: [approval_conflict]}}
    NotChanged:
      description: The tool has not changed.
      content:
        application/json:
          schema:
            $ref: "#/components/schemas/Error"
            properties: {error: {enum: [not_changed]}}
    TooManyHalts:
      description: Too much is halted by name.
      content:
        application/json:
          schema:
            $ref: "#/components/schemas/Error"
            properties: {error: {enum: [too_many_halts]}}
    RotationConflict:
      description: There is a next CA already, there is none, or it has expired.
      content:
        application/json:
          schema:
            $ref: "#/components/schemas/Error"
            properties: {error: {enum: [rotating, not_rotating, ca_unavailable]}}
    WrongKey:
      description: That is not the vault's master key, or the caller is remote.
      content:
        application/json:
          schema:
            $ref: "#/components/schemas/Error"
            properties: {error: {enum: [wrong_key, local_only]}}
    SameKey:
      description: The new key is the present one, or a running replica could not follow the change.
      content:
        application/json:
          schema:
            $ref: "#/components/schemas/Error"
            properties: {error: {enum: [same_key, replicas_running]}}
    PolicyRefused:
      description: The file is not a policy that can be put in force, and the old one stays.
      content:
        application/json:
          schema:
            $ref: "#/components/schemas/Error"
            properties: {error: {enum: [policy_refused]}}
    ConsoleOff:
      description: The policy has no console.
      content:
        application/json:
          schema:
            $ref: "#/components/schemas/Error"
            properties: {error: {enum: [console_off]}}

  schemas:
    Error:
      type: object
      required: [error, message]
      properties:
        error: {type: string}
        message: {type: string, description: "The cause and the fix, for a person."}
    Name: {type: string, pattern: "^[A-Za-z0-9][A-Za-z0-9_.-]*$"}
    Text: {type: [string, "null"]}
    Words: {type: array, items: {type: string}}
    TextMap: {type: object, additionalProperties: {type: string}}
    Params:
      type: object
      description: Each parameter has one value, or a list of several.
      additionalProperties:
        anyOf: [{type: string}, {type: array, minItems: 1, items: {type: string}}]
    Time: {type: string, format: date-time, pattern: '^\d{4}-\d\d-\d\dT[\d:.]+Z$'}
    MaybeTime: {anyOf: [{$ref: "#/components/schemas/Time"}, {type: "null"}]}
    Duration: {type: string, pattern: '^(\d+(ms|s|m|h|d))+$', examples: [90s, 1h30m]}
    IdempotencyKey: {type: string, pattern: "^[ -~]{1,255}$"}
    Nothing: {type: object, properties: {}}

    Next:
      type: [string, "null"]
      description: What to give as `after` for the next page, or null on the last.
    Status:
      type: object
      required: [version, listeners, keeper_pid, gateway_pid, workers, audit_writable, files]
      properties:
        version: {type: string}
        listeners:
          $ref: "#/components/schemas/Words"
          description: With the ports that were bound.
        keeper_pid: {type: integer}
        gateway_pid:
          type: [integer, "null"]
          description: Null, with workers 0, between one gateway's death and the next one's start.
        workers: {type: integer}
        audit_writable: {type: boolean}
        replica:
          description: Only with a shared store.
          type: object
          required: [name, has_lease, others]
          properties:
            name: {type: string}
            has_lease: {type: boolean}
            others: {type: integer, description: How many other replicas have a lease.}
        files:
          $ref: "#/components/schemas/Words"
          description: The policy, and the secret files that vaultproxy run hides.

    CredentialRequest:
      type: object
      description: Which members each kind needs and takes is in control-api.md.
      required: [hosts]
      additionalProperties: false
      properties:
        kind:
          default: static
          enum: [static, refresh-token, client-credentials, token-exchange, jwt-bearer, github-app,
                 pushed, aws, aws-web-identity, file, command, client-cert, ssh-key]
        hosts: {$ref: "#/components/schemas/Words"}
        shared: {type: boolean}
        tenant:
          type: string
          description: With shared, it is lent only within this tenant. A tenant's token implies its own.
        headers: {$ref: "#/components/schemas/TextMap"}
        secret_headers: {$ref: "#/components/schemas/TextMap"}
        expires_in: {type: integer, minimum: 1}
        expires_at: {type: string, format: date-time}
        client_auth: {enum: [basic, post]}
        token_format: {enum: [form, json]}
        subscription: {type: string}
        account: {$ref: "#/components/schemas/TextMap"}
        repositories: {$ref: "#/components/schemas/Words"}
        permissions: {$ref: "#/components/schemas/TextMap"}
        command: {$ref: "#/components/schemas/Words"}
        ttl: {$ref: "#/components/schemas/Duration"}
        header: {type: string}
        prefix: {type: string}
        basic: {type: string}
        user: {type: string}
        sslmode: {enum: [verify-full, disable]}
        require_auth: {enum: [scram-sha-256, password, md5]}
        query: {type: string}
        in: {$ref: "#/components/schemas/Words"}
        path: {$ref: "#/components/schemas/Words"}
        env: {type: string}
        client: {type: string}
        token_url: {type: string}
        client_id: {type: string}
        revoke_url: {type: string}
        webhook_url: {type: string}
        scope: {type: string}
        resource: {type: string}
        audience: {type: string}
        key_id: {type: string}
        issuer: {type: string}
        subject: {type: string}
        app_id: {type: string}
        installation_id: {type: string}
        api_url: {type: string}
        token_file: {type: string}
        token_type: {type: string}
        access_key_id: {type: string}
        role_arn: {type: string}
        role_session_name: {type: string}
        file: {type: string}
        secret: {type: string, writeOnly: true}
        refresh_token: {type: string, writeOnly: true}
        client_secret: {type: string, writeOnly: true}
        webhook_secret: {type: string, writeOnly: true}
        private_key: {type: string, writeOnly: true}
        client_cert: {type: string, writeOnly: true}
        client_key: {type: string, writeOnly: true}
        ssh_key: {type: string, writeOnly: true}
        host_key: {type: string}
        session_token: {type: string, writeOnly: true}
    Credential:
      type: object
      description: >-
        A credential or a guard, with those members of its kind that are no secret. A damaged one
        has only name, owner and state. Replies to a PUT lack last_used_at and last_error.
      required: [name, owner, state]
      properties:
        name: {type: string}
        owner: {$ref: "#/components/schemas/Text"}
        state: {enum: [ok, failing, expired, needs_login, damaged, removed]}
        kind: {type: string}
        hosts: {$ref: "#/components/schemas/Words"}
        shared: {type: boolean}
        tenant: {type: string, description: Only if it is shared within a tenant.}
        headers: {$ref: "#/components/schemas/TextMap"}
        secret_headers: {$ref: "#/components/schemas/Words"}
        repositories: {$ref: "#/components/schemas/Words"}
        permissions: {$ref: "#/components/schemas/TextMap"}
        command: {$ref: "#/components/schemas/Words"}
        updated_at: {$ref: "#/components/schemas/Time"}
        expires_at: {$ref: "#/components/schemas/MaybeTime"}
        last_used_at: {$ref: "#/components/schemas/MaybeTime"}
        last_error: {$ref: "#/components/schemas/Text"}
        public_key: {type: string}
        host_key: {type: string}
        client_cert_subject: {$ref: "#/components/schemas/Text"}
        client_cert_expires_at: {$ref: "#/components/schemas/Time"}
        token_format: {$ref: "#/components/schemas/Text"}
        subscription: {$ref: "#/components/schemas/Text"}
        account: {$ref: "#/components/schemas/TextMap"}
        client_auth: {$ref: "#/components/schemas/Text"}
        ttl: {$ref: "#/components/schemas/Text"}
        header: {$ref: "#/components/schemas/Text"}
        prefix: {$ref: "#/components/schemas/Text"}
        basic: {$ref: "#/components/schemas/Text"}
        user: {$ref: "#/components/schemas/Text"}
        sslmode: {$ref: "#/components/schemas/Text"}
        require_auth: {$ref: "#/components/schemas/Text"}
        query: {$ref: "#/components/schemas/Text"}
        in: {$ref: "#/components/schemas/Words"}
        path: {$ref: "#/components/schemas/Words"}
        env: {$ref: "#/components/schemas/Text"}
        client: {$ref: "#/components/schemas/Text"}
        token_url: {$ref: "#/components/schemas/Text"}
        client_id: {$ref: "#/components/schemas/Text"}
        revoke_url: {$ref: "#/components/schemas/Text"}
        webhook_url: {$ref: "#/components/schemas/Text"}
        scope: {$ref: "#/components/schemas/Text"}
        resource: {$ref: "#/components/schemas/Text"}
        audience: {$ref: "#/components/schemas/Text"}
        key_id: {$ref: "#/components/schemas/Text"}
        issuer: {$ref: "#/components/schemas/Text"}
        subject: {$ref: "#/components/schemas/Text"}
        app_id: {$ref: "#/components/schemas/Text"}
        installation_id: {$ref: "#/components/schemas/Text"}
        api_url: {$ref: "#/components/schemas/Text"}
        token_file: {$ref: "#/components/schemas/Text"}
        token_type: {$ref: "#/components/schemas/Text"}
        access_key_id: {$ref: "#/components/schemas/Text"}
        role_arn: {$ref: "#/components/schemas/Text"}
        role_session_name: {$ref: "#/components/schemas/Text"}
        file: {$ref: "#/components/schemas/Text"}
    StoredCredential:
      allOf: [{$ref: "#/components/schemas/Credential"}]
      required: [replaced]
      properties:
        replaced: {type: boolean}
        warnings: {$ref: "#/components/schemas/Words"}
    RemovedCredential:
      allOf: [{$ref: "#/components/schemas/Credential"}]
      properties:
        revoked: {type: boolean}
    GuardRequest:
      type: object
      required: [value]
      additionalProperties: false
      properties:
        value:
          type: string
          writeOnly: true
          description: At least 8 bytes, 4 of them different, without the white space around it.
        hosts:
          $ref: "#/components/schemas/Words"
          description: The destinations to which it may go all the same.
    ClientRequest:
      type: object
      description: >-
        It needs token_url with client_id, or webhook_url with webhook_secret, or all four.
      additionalProperties: false
      properties:
        token_url: {type: string}
        client_id: {type: string}
        client_secret: {type: string, writeOnly: true}
        client_auth: {enum: [basic, post]}
        revoke_url: {type: string}
        webhook_url: {type: string}
        webhook_secret: {type: string, writeOnly: true}
        tenant: {type: string, description: "The tenant whose tokens may use it, or * for all."}
    Client:
      type: object
      required: [name, state]
      properties:
        name: {type: string}
        state: {enum: [ok, damaged, removed]}
        tenant: {type: string}
        token_url: {$ref: "#/components/schemas/Text"}
        client_id: {$ref: "#/components/schemas/Text"}
        client_auth: {$ref: "#/components/schemas/Text"}
        revoke_url: {$ref: "#/components/schemas/Text"}
        webhook_url: {$ref: "#/components/schemas/Text"}
        replaced: {type: boolean}
        warnings: {$ref: "#/components/schemas/Words"}
    Manifest:
      type: object
      description: >-
        As in vaultproxy-manifest(5), with nothing left to read or expand. So no value is a {file} or an
        {env}, and no entry has preset or service_account.
      required: [version]
      additionalProperties: false
      properties:
        version: {const: 1}
        name: {$ref: "#/components/schemas/Name"}
        credentials: {$ref: "#/components/schemas/ManifestEntries"}
        guards: {$ref: "#/components/schemas/ManifestEntries"}
        clients: {$ref: "#/components/schemas/ManifestEntries"}
    ManifestEntries:
      type: array
      items:
        type: object
        description: Also has the members of a CredentialRequest, GuardRequest or ClientRequest.
        required: [name]
        additionalProperties: true
        properties:
          name: {$ref: "#/components/schemas/Name"}
          owner: {type: string}
    AppliedManifest:
      type: object
      required: [name, unchanged, credentials, guards, clients, warnings]
      properties:
        name: {type: string}
        unchanged: {type: integer}
        credentials: {type: array, items: {$ref: "#/components/schemas/AppliedCredential"}}
        guards: {type: array, items: {$ref: "#/components/schemas/AppliedCredential"}}
        clients: {type: array, items: {$ref: "#/components/schemas/Client"}}
        warnings: {$ref: "#/components/schemas/Words"}
    AppliedCredential:
      allOf: [{$ref: "#/components/schemas/Credential"}]
      properties:
        replaced: {type: boolean, description: Absent from one that was removed.}
    RemovedOwner:
      type: object
      required: [owner, credentials, guards, sessions]
      properties:
        owner: {type: string}
        credentials: {type: array, items: {$ref: "#/components/schemas/RemovedCredential"}}
        guards: {type: array, items: {$ref: "#/components/schemas/Credential"}}
        sessions: {type: array, items: {$ref: "#/components/schemas/Session"}}
    TenantBudgetReset:
      type: object
      required: [tenant, was_used]
      properties:
        tenant: {type: string}
        was_used: {type: boolean}
    BudgetReset:
      type: object
      required: [owner, was_used]
      properties:
        owner: {$ref: "#/components/schemas/Text"}
        was_used: {type: boolean}

    SessionRequest:
      type: object
      description: It needs a profile or a parent.
      additionalProperties: false
      properties:
        profile: {type: string}
        parent: {type: string, description: A live session's id. See CHILD SESSIONS in vaultctl(1).}
        pod:
          type: string
          description: >-
            NAMESPACE/SERVICE_ACCOUNT/UID of a pod that waits for its session. It excludes parent
            and listen.
        owner: {type: string, description: Whose credentials it uses.}
        tags: {$ref: "#/components/schemas/Tags"}
        project:
          type: string
          description: Whose standing answers it has, within its owner. A child has its parent's.
          minLength: 1
          maxLength: 4096
        labels: {$ref: "#/components/schemas/Words", description: Besides the profile's.}
        params:
          $ref: "#/components/schemas/Params"
          description: Values for the profile's parameters.
        ttl:
          $ref: "#/components/schemas/Duration"
          description: The profile's ttl is the default and the ceiling.
        sources:
          type: array
          description: >-
            The addresses and ranges from which it may be used. A child without listen has its
            parent's by default.
          items: {type: string}
          minItems: 1
          maxItems: 16
        listen:
          type: string
          description: >-
            IP:PORT or unix:/PATH, for a listener of its own that asks for no password. Only on the
            Unix socket.
        forward:
          type: array
          description: >-
            Ports of the proxy's loopback that it may reach as localhost. A TCP rule is added for
            each that no rule names. Only on the Unix socket, and not for a stored profile.
          items: {type: integer, minimum: 1, maximum: 65535}
          maxItems: 64
        idempotency_key: {$ref: "#/components/schemas/IdempotencyKey"}
    RenewalRequest:
      type: object
      additionalProperties: false
      properties:
        ttl:
          $ref: "#/components/schemas/Duration"
          description: Counted from now. The default is the one that the session was created with.
    Session:
      type: object
      description: >-
        A damaged one grants nothing, and has only id and state. If it is the record of its labels
        or of an ancestor that is lost, it lacks only the labels.
      required: [id, state]
      if: {properties: {state: {const: active}}}
      then:
        required: [owner, profile, profile_digest, params, credentials, created_at, expires_at,
                   renewable_until, revoked_at, listen, sources, parent, family, labels,
                   label_sources]
      properties:
        id: {type: string}
        state:
          enum: [active, paused, expired, revoked, damaged]
          description: Only a pod's session pauses, while its lease has run out.
        project: {$ref: "#/components/schemas/Text"}
        tags: {$ref: "#/components/schemas/Tags"}
        owner: {$ref: "#/components/schemas/Text"}
        profile: {type: string}
        profile_digest: {type: string}
        params: {$ref: "#/components/schemas/Params"}
        credentials:
          $ref: "#/components/schemas/Words"
          description: The names that its rules use.
        created_at: {$ref: "#/components/schemas/Time"}
        expires_at: {$ref: "#/components/schemas/Time"}
        renewable_until: {$ref: "#/components/schemas/Time"}
        revoked_at: {$ref: "#/components/schemas/MaybeTime"}
        listen: {$ref: "#/components/schemas/Text", description: With the port that was bound.}
        pod: {type: string, description: Only a pod's session has this and pod_name.}
        pod_name: {$ref: "#/components/schemas/Text", description: Null until the pod has called.}
        sources: {type: [array, "null"], items: {type: string}}
        parent: {$ref: "#/components/schemas/Text"}
        family:
          type: string
          description: The id of its first ancestor, or its own. The labels are the family's.
        labels: {$ref: "#/components/schemas/Words"}
        label_sources: {type: array, items: {$ref: "#/components/schemas/LabelSource"}}
    LabelSource:
      type: object
      description: Only the source request has the members from request_id on.
      required: [label, source, session, at]
      properties:
        label: {type: string}
        source: {enum: [profile, operator, request]}
        session: {type: string}
        at: {$ref: "#/components/schemas/Time"}
        request_id: {$ref: "#/components/schemas/Text"}
        rule: {$ref: "#/components/schemas/Text"}
        method: {$ref: "#/components/schemas/Text"}
        host: {$ref: "#/components/schemas/Text"}
        path: {$ref: "#/components/schemas/Text"}
    CreatedSession:
      allOf: [{$ref: "#/components/schemas/Session"}]
      required: [env, warnings]
      if: {not: {required: [pod]}}
      then: {required: [proxy_url, ca_bundle, trust_store]}
      properties:
        proxy_url:
          type: string
          description: >-
            http://ID:TOKEN@HOST:PORT, or https:// for a TLS listener. Keep it, since only the
            token's hash is stored.
        ca_bundle:
          type: string
          description: >-
            The path, on the proxy's machine, of the certificates that the sandbox must trust.
        trust_store: {type: string, description: The same for Java.}
        env: {$ref: "#/components/schemas/TextMap", description: The sandbox's whole environment.}
        files:
          $ref: "#/components/schemas/TextMap"
          description: The stand-in files of its subscriptions, by their paths in the home.
        ssh:
          type: array
          description: What its SSH keys are sealed with, if it has any.
          items:
            type: object
            properties:
              host: {type: string}
              port: {type: integer}
              user: {type: string}
              public_key: {type: string}
              host_key: {type: string}
        warnings: {$ref: "#/components/schemas/Words"}
    ShownSession:
      allOf: [{$ref: "#/components/schemas/Session"}]
      properties:
        budgets:
          type: array
          items: {$ref: "#/components/schemas/Budget"}
          description: Those that it draws on and that have been charged.
    RenewedSession:
      allOf: [{$ref: "#/components/schemas/Session"}]
      required: [warnings]
      properties:
        warnings: {$ref: "#/components/schemas/Words"}
    RevokedSession:
      allOf: [{$ref: "#/components/schemas/Session"}]
      required: [descendants]
      properties:
        descendants:
          type: array
          items: {$ref: "#/components/schemas/Session"}
          description: The live sessions that ended along with it.
    Budget:
      type: object
      description: A damaged one has no figures, and refuses its requests.
      required: [level, session, rule, state]
      properties:
        level: {enum: [tenant, owner, profile, rule]}
        session:
          $ref: "#/components/schemas/Text"
          description: The session or ancestor whose budget it is; null for a tenant's or an owner's.
        rule: {$ref: "#/components/schemas/Text"}
        state: {enum: [ok, damaged]}
        used: {$ref: "#/components/schemas/Amounts"}
        limits:
          $ref: "#/components/schemas/Amounts"
          description: Those in force at the last charge.
        rate: {$ref: "#/components/schemas/Text", description: Such as 10/1s.}
        resets_at: {$ref: "#/components/schemas/MaybeTime"}
        tokens_reset_at:
          $ref: "#/components/schemas/MaybeTime"
          description: The period of the tokens starts with the first model call.
    Amounts:
      type: object
      properties:
        requests: {type: integer}
        upload: {type: integer}
        download: {type: integer}
        tokens: {type: integer, description: Only where they are limited and a model has been called.}

    Approval:
      type: object
      description: >-
        The sandbox wrote much of this. It comes as printable ASCII, with newlines in preview and
        other bytes as \xNN. Escape it for wherever you show it. The members from session to
        credential are as in the audit log, for the request that first asked. decided_at and
        decided_by are null while it is pending.
      required: [id, state, session, owner, profile, request_id, rule, credential, method, host,
                 url, operation, name, cause, body_size, may_remember, preview_cut, created_at,
                 expires_at, decided_at, decided_by, origin, unlisted, read, project, for]
      properties:
        id: {type: string}
        state: {enum: [pending, approved, remembered, used, denied]}
        session: {type: string}
        owner: {$ref: "#/components/schemas/Text"}
        profile: {type: string}
        request_id: {type: string}
        rule: {$ref: "#/components/schemas/Text"}
        credential: {$ref: "#/components/schemas/Text"}
        method: {type: string}
        host: {type: string}
        url: {type: string}
        operation:
          $ref: "#/components/schemas/Text"
          description: With name, what a git, GraphQL or MCP rule found.
        name: {$ref: "#/components/schemas/Text"}
        cause: {$ref: "#/components/schemas/Text", description: Why a person is asked.}
        body_size: {type: integer}
        may_remember: {type: boolean, description: Whether remember would be accepted.}
        origin: {type: string, description: "The scheme, the host, and a port that is not the default."}
        unlisted: {type: boolean, description: Whether an answer can stand for the whole origin.}
        read: {type: boolean, description: Whether the request only reads.}
        project:
          $ref: "#/components/schemas/Text"
          description: Its session's, if the host is unlisted.
        for:
          enum: [host, project, null]
          description: Set while it is a standing answer. One for a project has no expires_at.
        preview:
          type: string
          description: >-
            The header fields and the body, with secrets masked. Only when one approval is shown.
        preview_base64: {type: string, description: The exact bytes of preview.}
        waiting:
          type: [boolean, "null"]
          description: >-
            Whether a client still waits with this request; in the reply to a decision, whether one
            did. If none does, it is sent only on a retry. A replica at which none waits says null,
            since it does not know of the others. Announcements lack this.
        preview_cut: {type: boolean, description: Whether the request has more than is shown.}
        created_at: {$ref: "#/components/schemas/Time"}
        expires_at: {$ref: "#/components/schemas/MaybeTime"}
        decided_at: {$ref: "#/components/schemas/MaybeTime"}
        decided_by:
          $ref: "#/components/schemas/Text"
          description: A tenant's token reads "the operator" unless one of the tenant's own decided.
    By: {type: string, maxLength: 128, description: "A name in ASCII, logged beside the caller."}
    ApproveRequest:
      type: object
      additionalProperties: false
      properties:
        by: {$ref: "#/components/schemas/By"}
        remember: {type: boolean}
        for:
          enum: [host, project]
          description: Allow its unlisted host for the session, or for the session's project.
    DenyRequest:
      type: object
      additionalProperties: false
      properties:
        by: {$ref: "#/components/schemas/By"}
    Pin:
      type: object
      description: >-
        definition and change are lines of printable ASCII, and come only when one pin is shown.
      required: [id, state, owner, shared, server, tool, pinned_at, changed_at]
      properties:
        id: {type: string}
        state: {enum: [pinned, changed, damaged, forgotten]}
        owner: {$ref: "#/components/schemas/Text"}
        shared:
          type: boolean
          description: An earlier release made it, and it stands for each owner who has no pin of the tool.
        server: {$ref: "#/components/schemas/Text"}
        tool: {$ref: "#/components/schemas/Text"}
        pinned_at: {$ref: "#/components/schemas/MaybeTime"}
        changed_at: {$ref: "#/components/schemas/MaybeTime"}
        definition: {type: [array, "null"], items: {type: string}}
        change: {type: [array, "null"], items: {type: string}}

    HaltRequest:
      type: object
      description: With no owner, tenant or credential, it covers everything. See halt.md.
      additionalProperties: false
      properties:
        owner: {type: string}
        credential: {type: string}
        by: {type: string, description: A name for the audit log.}
        tenant: {type: string, description: Only this tenant's sessions.}
        by_tenant: {type: boolean, description: For the operator's resume of a halt that the tenant made.}
    Halt:
      type: object
      required: [owner, credential, halted_at, by, unknown, unknown_count]
      properties:
        owner: {$ref: "#/components/schemas/Text"}
        credential: {$ref: "#/components/schemas/Text"}
        halted_at: {$ref: "#/components/schemas/MaybeTime"}
        by: {$ref: "#/components/schemas/Text"}
        unknown:
          type: array
          description: The writes of unknown outcome, each with the members of its start line.
          items: {type: object}
        unknown_count: {type: integer}
        tenant: {type: string, description: The tenant that alone is halted.}
        by_tenant: {type: boolean, description: "Whether the tenant made it, and so may lift it."}
        warnings: {$ref: "#/components/schemas/Words"}
    Resumption:
      type: object
      required: [resumed, remaining]
      properties:
        resumed: {anyOf: [{$ref: "#/components/schemas/Halt"}, {type: "null"}]}
        remaining: {type: array, items: {$ref: "#/components/schemas/Halt"}}

    StoredProfile:
      type: object
      required: [name, tenant, state, updated_at]
      properties:
        name: {type: string}
        tenant: {type: [string, "null"]}
        state:
          enum: [ok, invalid, damaged, removed]
          description: A listing compiles nothing, so it never says invalid.
        updated_at: {type: [string, "null"]}
        yaml: {type: string, description: The text that was put.}
        problem: {type: string, description: Why it is invalid.}
        digest: {type: string, description: The profile_digest that a new session gets.}
        rules: {type: integer}
        replaced: {type: boolean}
        warnings: {type: array, items: {type: string}}
    Scopes: {type: array, minItems: 1, items: {enum: [provisioning, sessions, approvals, profiles, audit]}}
    TokenRequest:
      type: object
      required: [scopes]
      additionalProperties: false
      properties:
        scopes: {$ref: "#/components/schemas/Scopes"}
        tenant: {type: string, description: Confines it to the owners TENANT and TENANT/...}
        ttl: {$ref: "#/components/schemas/Duration"}
    Token:
      type: object
      required: [name, state]
      properties:
        name: {type: string}
        state: {enum: [active, expired, revoked, damaged]}
        scopes: {$ref: "#/components/schemas/Scopes"}
        tenant: {$ref: "#/components/schemas/Text"}
        created_at: {$ref: "#/components/schemas/Time"}
        expires_at: {$ref: "#/components/schemas/MaybeTime"}
    CreatedToken:
      allOf: [{$ref: "#/components/schemas/Token"}]
      required: [token]
      properties:
        token: {type: string}

    Authority:
      type: [object, "null"]
      required: [subject, sha256, expires_at]
      properties:
        subject: {type: string}
        sha256: {type: string}
        expires_at: {$ref: "#/components/schemas/Time"}
    Authorities:
      type: object
      required: [signing, next]
      properties:
        signing: {$ref: "#/components/schemas/Authority"}
        next: {$ref: "#/components/schemas/Authority"}
        warnings: {$ref: "#/components/schemas/Words"}
    AuthorityRequest:
      type: object
      description: Both in PEM to import a CA, or neither to make one.
      additionalProperties: false
      properties:
        chain: {type: string}
        key: {type: string, writeOnly: true}
    Pem:
      type: object
      required: [pem]
      properties:
        pem: {type: string}
    RekeyRequest:
      type: object
      required: [present, next]
      properties:
        present: {type: string, writeOnly: true}
        next: {type: string, writeOnly: true}
    Rekeyed:
      type: object
      required: [kind, master_key, old_master_key]
      properties:
        kind: {enum: [key_file, passphrase]}
        master_key: {type: string}
        old_master_key: {type: string}
    Backup:
      type: object
      required: [file, master_key]
      additionalProperties: false
      properties:
        file: {type: string}
        master_key: {type: string}
    ConsoleLink:
      type: object
      required: [url, expires_at]
      properties:
        url: {type: string}
        expires_at: {$ref: "#/components/schemas/Time"}
    Tags:
      type: object
      description: For the session's audit lines. It has at most 16 with its parent's, and a pod's name.
      additionalProperties: {type: string, minLength: 1, maxLength: 256}
    AuditLine:
      type: object
      description: See vaultproxy-audit(5).
      required: [ts, event]
      additionalProperties: true
      properties:
        seq: {type: integer}
        ts: {$ref: "#/components/schemas/Time"}
        event: {type: string}
