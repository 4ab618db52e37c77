openapi: 3.1.0
info:
  title: stemd
  version: 0.2.0
  summary: Audio source separation.
  description: >-
    Upload a recording and get its sources back as separate audio files. Errors are RFC 9457
    problem documents with a stable `code`. Every GET also answers HEAD. A server that has no API
    keys needs no Authorization header.
servers:
  - url: .
security:
  - apiKey: []
  - {}

paths:
  /v1/jobs:
    post:
      operationId: createJob
      tags: [jobs]
      summary: Queue a separation
      description: A 202 means that the job and its audio are on disk, and will survive a restart.
      parameters:
        - $ref: "#/components/parameters/Options"
        - $ref: "#/components/parameters/Filename"
        - $ref: "#/components/parameters/Webhook"
        - $ref: "#/components/parameters/Metadata"
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody: { $ref: "#/components/requestBodies/Upload" }
      responses:
        "202":
          description: The job.
          headers:
            Location: { $ref: "#/components/headers/Location" }
            Idempotent-Replayed: { $ref: "#/components/headers/IdempotentReplayed" }
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Job" }
        "400": { $ref: "#/components/responses/Problem" }
        "401": { $ref: "#/components/responses/Problem" }
        "403": { $ref: "#/components/responses/Problem" }
        "413": { $ref: "#/components/responses/Problem" }
        "422": { $ref: "#/components/responses/Problem" }
        "429": { $ref: "#/components/responses/TryLater" }
        default: { $ref: "#/components/responses/Problem" }
    get:
      operationId: listJobs
      tags: [jobs]
      summary: List your jobs, newest first
      description: Results in the list have no `costs`.
      parameters:
        - name: status
          in: query
          schema: { $ref: "#/components/schemas/Status" }
        - name: limit
          in: query
          schema: { type: integer, minimum: 1, maximum: 1000, default: 50 }
        - name: cursor
          in: query
          description: The `next_cursor` of the page before.
          schema: { $ref: "#/components/schemas/JobId" }
      responses:
        "200":
          description: One page.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/JobPage" }
        "400": { $ref: "#/components/responses/Problem" }
        "401": { $ref: "#/components/responses/Problem" }
        default: { $ref: "#/components/responses/Problem" }

  /v1/separate:
    post:
      operationId: separate
      tags: [jobs]
      summary: Separate and wait for the stems
      description: >-
        Hanging up cancels the job, unless the request has an Idempotency-Key. If the job fails,
        the reply is its error. So that proxies hold on, a reply that has waited for 20 s begins as
        a 200, and goes on with filler that is valid in its format. If the job then fails, the
        connection breaks, and the job at Location has the error.
      parameters:
        - $ref: "#/components/parameters/Options"
        - $ref: "#/components/parameters/Filename"
        - $ref: "#/components/parameters/Webhook"
        - $ref: "#/components/parameters/Metadata"
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody: { $ref: "#/components/requestBodies/Upload" }
      responses:
        "200":
          description: A ZIP of the stems and result.json, or the job for `Accept application/json`.
          headers:
            Location: { $ref: "#/components/headers/Location" }
            Idempotent-Replayed: { $ref: "#/components/headers/IdempotentReplayed" }
          content:
            application/zip:
              schema: { $ref: "#/components/schemas/Bytes" }
            application/json:
              schema: { $ref: "#/components/schemas/Job" }
        "400": { $ref: "#/components/responses/Problem" }
        "401": { $ref: "#/components/responses/Problem" }
        "403": { $ref: "#/components/responses/Problem" }
        "409": { $ref: "#/components/responses/Problem" }
        "413": { $ref: "#/components/responses/Problem" }
        "422": { $ref: "#/components/responses/Problem" }
        "429": { $ref: "#/components/responses/TryLater" }
        default: { $ref: "#/components/responses/Problem" }

  /v1/jobs/{id}:
    parameters:
      - $ref: "#/components/parameters/Id"
    get:
      operationId: getJob
      tags: [jobs]
      summary: A job's state
      parameters:
        - name: wait
          in: query
          description: Wait up to this many seconds for the job to end. White space may come first.
          schema: { type: number, minimum: 0, maximum: 3600 }
      responses:
        "200": { $ref: "#/components/responses/Job" }
        "400": { $ref: "#/components/responses/Problem" }
        "404": { $ref: "#/components/responses/Problem" }
        "429": { $ref: "#/components/responses/TryLater" }
        default: { $ref: "#/components/responses/Problem" }
    delete:
      operationId: deleteJob
      tags: [jobs]
      summary: Stop a job and erase it, with its files
      responses:
        "204": { description: The job is gone. }
        "404": { $ref: "#/components/responses/Problem" }
        default: { $ref: "#/components/responses/Problem" }

  /v1/jobs/{id}/cancel:
    parameters:
      - $ref: "#/components/parameters/Id"
    post:
      operationId: cancelJob
      tags: [jobs]
      summary: Stop a job
      description: A job that has ended stays as it is.
      responses:
        "200": { $ref: "#/components/responses/Job" }
        "404": { $ref: "#/components/responses/Problem" }
        default: { $ref: "#/components/responses/Problem" }

  /v1/jobs/{id}/events:
    parameters:
      - $ref: "#/components/parameters/Id"
    get:
      operationId: getEvents
      tags: [jobs]
      summary: Follow a job as server-sent events
      description: >-
        `progress` events carry `status`, `attempt` and a Progress. `cost` events carry one Cost
        each, from the first of the current attempt on. The last event is `done`, with the Job. A
        stream that ends without it can be resumed with Last-Event-ID.
      security: &key-or-signature
        - apiKey: []
        - signedUrl: []
        - {}
      responses:
        "200":
          description: The stream.
          content:
            text/event-stream:
              schema: { type: object }
        "404": { $ref: "#/components/responses/Problem" }
        "429": { $ref: "#/components/responses/TryLater" }
        default: { $ref: "#/components/responses/Problem" }

  /v1/jobs/{id}/costs:
    parameters:
      - $ref: "#/components/parameters/Id"
    get:
      operationId: getCosts
      tags: [results]
      summary: The cost log, as far as it has got
      security: *key-or-signature
      responses:
        "200":
          description: The log.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/CostLog" }
        "404": { $ref: "#/components/responses/Problem" }
        default: { $ref: "#/components/responses/Problem" }

  /v1/jobs/{id}/stems/{name}:
    parameters:
      - $ref: "#/components/parameters/Id"
      - name: name
        in: path
        required: true
        schema: { type: string, examples: [vocals] }
    get:
      operationId: getStem
      tags: [results]
      summary: One stem's audio
      description: Honours Range, If-Range, If-Match and If-None-Match.
      security: *key-or-signature
      responses:
        "200": { $ref: "#/components/responses/Audio" }
        "206": { $ref: "#/components/responses/Audio" }
        "304": { description: The ETag still holds. }
        "404": { $ref: "#/components/responses/Problem" }
        "409": { $ref: "#/components/responses/Problem" }
        "410": { $ref: "#/components/responses/Problem" }
        "412": { $ref: "#/components/responses/Problem" }
        "416": { $ref: "#/components/responses/Problem" }
        default: { $ref: "#/components/responses/Problem" }

  /v1/jobs/{id}/archive:
    parameters:
      - $ref: "#/components/parameters/Id"
    get:
      operationId: getArchive
      tags: [results]
      summary: A ZIP of the stems, result.json, and any melody.csv or turns.rttm
      description: Honours Range, If-Range, If-Match and If-None-Match.
      security: *key-or-signature
      responses:
        "200": { $ref: "#/components/responses/Archive" }
        "206": { $ref: "#/components/responses/Archive" }
        "304": { description: The ETag still holds. }
        "404": { $ref: "#/components/responses/Problem" }
        "409": { $ref: "#/components/responses/Problem" }
        "410": { $ref: "#/components/responses/Problem" }
        "412": { $ref: "#/components/responses/Problem" }
        "416": { $ref: "#/components/responses/Problem" }
        default: { $ref: "#/components/responses/Problem" }

  /v1/jobs/{id}/melody:
    parameters:
      - $ref: "#/components/parameters/Id"
    get:
      operationId: getMelody
      tags: [results]
      summary: The pitch track that `imm` found
      security: *key-or-signature
      responses:
        "200":
          description: JSON, or CSV for `Accept text/csv`.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Melody" }
            text/csv:
              schema: { type: string }
        "404": { $ref: "#/components/responses/Problem" }
        "409": { $ref: "#/components/responses/Problem" }
        default: { $ref: "#/components/responses/Problem" }

  /v1/jobs/{id}/melody.csv:
    parameters:
      - $ref: "#/components/parameters/Id"
    get:
      operationId: getMelodyCsv
      tags: [results]
      summary: The pitch track as rows of seconds and Hz
      security: *key-or-signature
      responses:
        "200":
          description: A file that can be corrected and uploaded as `melody`.
          content:
            text/csv:
              schema: { type: string }
        "404": { $ref: "#/components/responses/Problem" }
        "409": { $ref: "#/components/responses/Problem" }
        default: { $ref: "#/components/responses/Problem" }

  /v1/jobs/{id}/turns:
    parameters:
      - $ref: "#/components/parameters/Id"
    get:
      operationId: getTurns
      tags: [results]
      summary: Who spoke when, for a job whose stems are talkers
      security: *key-or-signature
      responses:
        "200":
          description: JSON, or RTTM for `Accept text/plain`.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Turns" }
            text/plain:
              schema: { type: string }
        "404": { $ref: "#/components/responses/Problem" }
        "409": { $ref: "#/components/responses/Problem" }
        default: { $ref: "#/components/responses/Problem" }

  /v1/jobs/{id}/turns.rttm:
    parameters:
      - $ref: "#/components/parameters/Id"
    get:
      operationId: getTurnsRttm
      tags: [results]
      summary: Who spoke when, as RTTM
      security: *key-or-signature
      responses:
        "200":
          description: One SPEAKER line for each turn.
          content:
            text/plain:
              schema: { type: string }
        "404": { $ref: "#/components/responses/Problem" }
        "409": { $ref: "#/components/responses/Problem" }
        default: { $ref: "#/components/responses/Problem" }

  /v1/methods:
    get:
      operationId: listMethods
      tags: [discovery]
      summary: The methods, their options, and this server's limits
      responses:
        "200":
          description: Enough to build a form from.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/MethodList" }
        default: { $ref: "#/components/responses/Problem" }

  /v1/models:
    get:
      operationId: listModels
      tags: [discovery]
      summary: The networks that `model` may name
      responses:
        "200":
          description: The shipped models, then the operator's.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/ModelList" }
        default: { $ref: "#/components/responses/Problem" }

  /healthz:
    get:
      operationId: getHealth
      tags: [operations]
      summary: Whether the process is alive
      security: []
      responses:
        "200": { $ref: "#/components/responses/Healthy" }

  /readyz:
    get:
      operationId: getReadiness
      tags: [operations]
      summary: Whether to send this replica requests
      description: A 503's `detail` says what is wrong.
      security: []
      responses:
        "200": { $ref: "#/components/responses/Healthy" }
        "503": { $ref: "#/components/responses/TryLater" }

  /metrics:
    get:
      operationId: getMetrics
      tags: [operations]
      summary: Prometheus metrics
      responses:
        "200":
          description: The text exposition format.
          content:
            text/plain:
              schema: { type: string }
        default: { $ref: "#/components/responses/Problem" }

  /openapi.yaml:
    get:
      operationId: getDescription
      tags: [discovery]
      summary: This document
      security: []
      responses:
        "200":
          description: OpenAPI 3.1, as application/yaml.
        default: { $ref: "#/components/responses/Problem" }

  /:
    get:
      operationId: getPage
      tags: [discovery]
      summary: The web page
      security: []
      responses:
        "200":
          description: A page that uses only this API.
          content:
            text/html:
              schema: { type: string }
        default: { $ref: "#/components/responses/Problem" }

webhooks:
  jobEnded:
    post:
      operationId: jobEnded
      summary: What a job's `webhook` receives
      description: >-
        Sent at least once, and signed as Standard Webhooks 1.0 says. Its result has no `costs`.
      security: []
      parameters:
        - { name: webhook-id, in: header, required: true, schema: { type: string } }
        - { name: webhook-timestamp, in: header, required: true, schema: { type: integer } }
        - { name: webhook-signature, in: header, required: true, schema: { type: string } }
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Job" }
      responses:
        2XX: { description: Received. }
        "410": { description: Not to be sent again. }
        default: { description: "To be sent again, with backoff, for about a day." }

components:
  securitySchemes:
    apiKey:
      type: http
      scheme: bearer
      description: One of the server's STEMD_API_KEYS. A key sees only its own jobs.
    signedUrl:
      type: apiKey
      in: query
      name: signature
      description: The URLs in a job are signed, and work without a key until they expire.

  parameters:
    Id:
      name: id
      in: path
      required: true
      schema: { $ref: "#/components/schemas/JobId" }
    Options:
      name: options
      in: query
      description: Each option is a query parameter of its own, or a form field.
      style: form
      explode: true
      schema: { $ref: "#/components/schemas/Options" }
    Filename:
      name: filename
      in: query
      description: The name of a raw body's file.
      schema: { type: string }
    Webhook:
      name: webhook
      in: query
      description: As the form's field, for a raw body.
      schema: { $ref: "#/components/schemas/Url" }
    Metadata:
      name: metadata
      in: query
      description: As the form's field, for a raw body.
      schema: { $ref: "#/components/schemas/Metadata" }
    IdempotencyKey:
      name: Idempotency-Key
      in: header
      description: A repeat of a request with the same key returns the job that the first one made.
      schema: { type: string, minLength: 1, maxLength: 255, pattern: "^[!-~]+$" }

  headers:
    Location:
      description: The job's URL.
      schema: { type: string }
    IdempotentReplayed:
      description: Present if the Idempotency-Key named an earlier job.
      schema: { type: string, enum: ["true"] }

  requestBodies:
    Upload:
      required: true
      content:
        multipart/form-data:
          schema: { $ref: "#/components/schemas/Upload" }
        application/octet-stream:
          schema: { $ref: "#/components/schemas/Bytes" }

  responses:
    Job:
      description: The job.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Job" }
    Audio:
      description: In the job's `format`.
      content:
        application/octet-stream: &bytes
          schema: { $ref: "#/components/schemas/Bytes" }
        audio/*: *bytes
    Archive:
      description: ZIP64 where sizes need it.
      content:
        application/octet-stream: *bytes
        application/zip: *bytes
    Healthy:
      description: All is well.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Health" }
    Problem:
      description: What went wrong.
      content: &problem
        application/problem+json:
          schema: { $ref: "#/components/schemas/Problem" }
    TryLater:
      description: The server cannot take this now.
      headers:
        Retry-After:
          description: Seconds to wait.
          schema: { type: integer }
      content: *problem

  schemas:
    Bytes: { type: string, format: binary }
    JobId: { type: string, pattern: "^[0-9a-f]{32}$" }
    Url:
      type: string
      description: Up to 16 kB. Must lie under one of the server's --allowed-urls.
    Metadata: { type: string, description: "Up to 16 kB of your own text, handed back in the job." }
    Status: { type: string, enum: [queued, running, succeeded, failed, cancelled] }

    Options:
      type: object
      description: An option without a default is chosen by the method, or from the recording.
      properties:
        method:
          type: string
          enum: [auto, idlma, duong, wiener, network, auxiva, ilrma, mnmf, fastmnmf, imm, cacgmm]
          default: auto
          description: How to separate. auto decides from the recording.
        stems:
          type: string
          description: >-
            Named sources, comma-separated: vocals, bass, drums, other, accompaniment (or
            instrumental); speech, background; or another model's, such as guitar and piano.
        sources:
          type: integer
          minimum: 1
          maximum: 8
          description: >-
            How many unnamed sources, such as talkers, to find. By default, as many talkers as are
            heard.
        preset:
          type: string
          enum: [best, paper]
          default: best
          description: >-
            best: whatever measures best. paper: the published algorithm alone, from its published
            start.
        output:
          type: string
          enum: [images, tracks, mono]
          description: >-
            images: each stem has all the input's channels (default for one file). tracks: stem k at
            microphone k (default for several). mono: each stem at its best microphone.
        format:
          type: string
          enum: [wav, wav16, wav24, flac, mp3, opus]
          default: wav
          description: The stems' file format. wav is 32-bit float.
        model:
          type: string
          description: The network to use, by name.
        iterations:
          type: integer
          minimum: 1
          maximum: 10000
          description: Iterations of the main loop, for each block.
        refresh_every:
          type: integer
          minimum: 1
          maximum: 10000
          description: Iterations between two passes of the network.
        beta:
          type: number
          exclusiveMinimum: 0
          maximum: 2
          description: Shape of the generalised Gaussian source model; 2 is Gaussian.
        domain:
          type: number
          minimum: 0.5
          maximum: 4
          description: >-
            The power p of the scale that NMF models: 1 for amplitude, 2 for power.
        bases:
          type: integer
          minimum: 1
          maximum: 128
          description: NMF bases for each source (for imm, the accompaniment).
        floor:
          type: number
          minimum: 0
          maximum: 10
          description: >-
            The least variance that the network may give, as a share of the mean variance.
        window:
          type: string
          enum: [hann, hamming, sine]
          description: The STFT window's shape.
        window_ms:
          type: number
          minimum: 4
          maximum: 8192
          description: The STFT window's length, in milliseconds.
        hop_ms:
          type: number
          minimum: 0.25
          maximum: 4096
          description: >-
            The STFT hop, in milliseconds: from a sixteenth to a half of the window.
        reference:
          type: integer
          minimum: 1
          maximum: 8
          description: The microphone, counted from 1, at which the network hears each estimate.
        seed:
          type: integer
          minimum: 0
          maximum: 2147483647
          default: 0
          description: Seeds the random start.
        stereo:
          type: boolean
          default: true
          description: Model each source's panning.
        smooth_filters:
          type: boolean
          default: true
          description: Keep the lead's filters smooth.
        unvoiced:
          type: boolean
          default: true
          description: Add the lead's unvoiced part (VU-IMM rather than V-IMM).
        min_f0:
          type: number
          minimum: 25
          maximum: 2000
          description: The lead's lowest pitch, in Hz.
        max_f0:
          type: number
          minimum: 50
          maximum: 3500
          description: The lead's highest pitch, in Hz.
        align:
          type: string
          enum: [auto, none]
          default: auto
          description: >-
            auto: find separate files' offsets, drift and dropped samples. none: they are known to
            be in step.
        channels:
          type: string
          description: Which of one file's channels to use, counted from 1, such as 1,2,5-8.
        audio_track:
          type: string
          description: >-
            Which sound track of a file to use, counted from 1; or all, for one microphone each. By
            default, the one that a player would.
        naming:
          type: string
          enum: [stem, input]
          default: stem
          description: >-
            What to call the files. stem: source1.wav. input: after the file that each comes from.
        bypass:
          type: string
          description: Tracks to hand back untouched, comma-separated and counted from 1.

    Upload:
      allOf:
        - $ref: "#/components/schemas/Options"
        - type: object
          description: Has either `file` or `url`.
          properties:
            file:
              description: One recording, or one file for each microphone.
              type: array
              minItems: 1
              maxItems: 32
              items: { type: string, format: binary }
            melody:
              description: Rows of seconds and Hz that steer `imm`.
              type: string
              format: binary
            url:
              description: In place of `file`, where the server is to fetch it or them.
              type: array
              minItems: 1
              maxItems: 32
              items: { $ref: "#/components/schemas/Url" }
            webhook: { $ref: "#/components/schemas/Url", description: Where to POST the ended job. }
            metadata: { $ref: "#/components/schemas/Metadata" }

    Job:
      type: object
      required: [id, status, progress, files, options, attempt, created_at, started_at, finished_at,
                 expires_at, links, error, result]
      properties:
        id: { $ref: "#/components/schemas/JobId" }
        status: { $ref: "#/components/schemas/Status" }
        progress: { $ref: "#/components/schemas/Progress" }
        files: { type: array, items: { type: string }, description: The uploaded files' names. }
        options: { $ref: "#/components/schemas/Options", description: Those that were asked for. }
        attempt: { type: integer, description: How many times the job has been started. }
        metadata: { type: [string, "null"], description: As it was sent. }
        created_at: { type: string, format: date-time }
        started_at: { type: [string, "null"], format: date-time }
        finished_at: { type: [string, "null"], format: date-time }
        expires_at: { type: [string, "null"], format: date-time, description: When it is erased. }
        links:
          type: object
          required: [self, events, costs, archive]
          properties:
            self: { type: string }
            events: { type: string }
            costs: { type: string }
            archive: { type: string }
        error:
          oneOf: [{ $ref: "#/components/schemas/Problem" }, { type: "null" }]
        result:
          oneOf: [{ $ref: "#/components/schemas/Result" }, { type: "null" }]

    JobPage:
      type: object
      required: [jobs, next_cursor]
      properties:
        jobs: { type: array, items: { $ref: "#/components/schemas/Job" } }
        next_cursor: { type: [string, "null"] }

    Progress:
      type: object
      required: [stage, fraction, eta_seconds, queue_position]
      properties:
        stage: { type: string, description: "The step under way, or else the job's status." }
        fraction: { type: number, minimum: 0, maximum: 1 }
        eta_seconds: { type: [number, "null"], minimum: 0 }
        queue_position: { type: [integer, "null"], minimum: 1, description: 1 runs next. }

    Result:
      type: object
      description: result.json is the same, with `file` in place of `url` and `bytes`.
      required: [version, method, reason, options, input, stems, gain, warnings, timings]
      properties:
        version: { type: integer }
        method: { type: string, description: The one that ran. }
        reason: { type: [string, "null"], description: Why `auto` chose it. }
        options: { $ref: "#/components/schemas/Options", description: Those that were used. }
        input:
          type: object
          required: [files, rate, channels, frames, seconds]
          properties:
            files: { type: array, items: { type: string } }
            rate: { type: integer }
            channels: { type: integer }
            frames: { type: integer }
            seconds: { type: number }
        scene:
          type: object
          required: [content, capture, sources]
          description: What the recording was found to be. Results from 0.1.0 lack it.
          properties:
            content: { type: string, enum: [speech, music] }
            sources:
              type: [integer, "null"]
              description: How many can be told apart by where they are; null if not counted.
            capture: { type: string, enum: [mono, studio, microphones, close_microphones] }
            roles:
              type: array
              description: For unnamed tracks, each channel's role.
              items: { type: string, enum: [microphone, clean, mix, unrelated, dead] }
        stems: { type: array, items: { $ref: "#/components/schemas/Stem" } }
        melody:
          type: object
          required: [url, csv_url]
          properties:
            url: { type: string }
            csv_url: { type: string }
        turns:
          type: object
          required: [url, rttm_url]
          properties:
            url: { type: string }
            rttm_url: { type: string }
        models:
          type: array
          description: The networks that ran. Results from 0.1.0 lack it.
          items: { $ref: "#/components/schemas/ModelTerms" }
        gain: { type: number, description: The factor applied to all stems so that none clips. }
        warnings: { type: array, items: { $ref: "#/components/schemas/Notice" } }
        stages:
          type: array
          description: What ran, in order of first use. Absent from jobs that ended under 0.1.0.
          items: { type: string }
        timings:
          type: object
          description: Seconds spent in each stage.
          additionalProperties: { type: number }
        costs: { type: array, items: { $ref: "#/components/schemas/Cost" } }

    Stem:
      type: object
      required: [name, url, channels, bytes]
      properties:
        name: { type: string }
        url: { type: string }
        channels: { type: integer }
        bytes: { type: integer }
        alias:
          type: string
          description: For `residual` beside one named stem, what it is. It works in the stem's URL.
        level_db: { type: number, description: "Its RMS level, relative to full scale." }
        microphone: { type: integer, minimum: 1, description: For `tracks`. }
        rate: { type: integer, description: "For `tracks`: its own file's." }
        seconds: { type: number, description: "For `tracks`: its own file's." }
        start_seconds:
          type: number
          description: "For `tracks`: how much later than the earliest its recorder started."
        bleed_removed_db:
          type: number
          minimum: 0
          description: "For `tracks`: the usual fall in level while only others sound."
        input: { type: string, description: "For `tracks`: the file that it cleans up." }

    Notice:
      type: object
      required: [code, message]
      properties:
        code: { type: string }
        message: { type: string }

    Cost:
      type: object
      description: Within one block and phase the cost never rises beyond rounding.
      required: [block, phase, iteration, cost]
      properties:
        block: { type: integer }
        phase: { type: integer }
        iteration: { type: integer }
        cost: { type: number }
        stage: { type: string, description: "One of the result's `stages`." }

    CostLog:
      type: object
      required: [costs]
      properties:
        costs: { type: array, items: { $ref: "#/components/schemas/Cost" } }

    Melody:
      type: object
      required: [melody]
      properties:
        melody:
          type: array
          items:
            type: object
            required: [seconds, hz]
            properties:
              seconds: { type: number }
              hz: { type: number, description: Negative for the best guess in a silent frame. }

    Turns:
      type: object
      required: [turns]
      properties:
        turns:
          type: array
          description: In order of their start. Different talkers' turns may overlap.
          items:
            type: object
            required: [speaker, start, end]
            properties:
              speaker: { type: string, description: The name of that talker's stem. }
              start: { type: number, description: In seconds. }
              end: { type: number }

    MethodList:
      type: object
      required: [methods, options, limits]
      properties:
        methods:
          type: array
          items:
            type: object
            required: [name, summary, options]
            properties:
              name: { type: string }
              summary: { type: string }
              options: { type: array, items: { type: string } }
        options: { type: array, items: { $ref: "#/components/schemas/OptionDescription" } }
        limits:
          type: object
          required: [upload_bytes, seconds, channels, retention_seconds]
          properties:
            upload_bytes: { type: integer }
            seconds: { type: number }
            channels: { type: integer }
            retention_seconds: { type: number }

    OptionDescription:
      type: object
      required: [name, type, description, default, methods]
      properties:
        name: { type: string }
        type: { type: string, enum: [integer, number, boolean, string] }
        description: { type: string }
        default: { description: Null where the method or the recording decides. }
        methods: { type: array, items: { type: string } }
        enum: { type: array, items: { type: string } }
        minimum: { type: number }
        exclusiveMinimum: { type: number }
        maximum: { type: number }

    ModelTerms:
      type: object
      required: [name, terms, commercial_use]
      properties:
        name: { type: string }
        terms: &terms { type: [string, "null"], description: Null if its file states none. }
        commercial_use: &commercial-use { type: boolean, description: False unless stated. }

    ModelList:
      type: object
      required: [models]
      properties:
        models:
          type: array
          items:
            type: object
            required: [name, terms, commercial_use, architecture, stems, weights, shipped]
            properties:
              name: { type: string }
              terms: *terms
              commercial_use: *commercial-use
              architecture: { type: string }
              stems: { type: array, items: { type: string } }
              weights: { type: integer }
              shipped: { type: boolean }

    Health:
      type: object
      required: [status, version]
      properties:
        status: { type: string }
        version: { type: string }

    Problem:
      type: object
      required: [type, title, status, code, detail]
      properties:
        type: { type: string }
        title: { type: string }
        status: { type: integer }
        code: { type: string, description: Stable; docs/api.md lists them. }
        detail: { type: string }
        request_id: { type: string }
        job_id: { $ref: "#/components/schemas/JobId" }
