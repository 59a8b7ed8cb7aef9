format: 1
id: job-support
title: Why is this job held, idle or slow?
scheduler: htcondor
for: [held-jobs, job]
guide: Makes the checks that user support makes, and drafts the answer to the job's owner.
params:
  jobs: jobs
steps:
  - {id: checks, title: Check the job, probe: htcondor.explain}
  - {id: ended, title: Why it ended, when: checks.ok and not checks.queued, run: post-mortem, on_fail: continue}
  - {id: gone, title: It has left the queue, when: checks.ok and not checks.queued, end: succeeded}
  - {id: record, title: Store the ads, probe: job.record}
  - {id: progress, title: Is it getting anywhere?, probe: job.progress, when: record.ok and record.running, on_fail: continue}
  - {id: output, title: Its output, probe: job.output, when: progress.ok, on_fail: continue}
  - id: decide
    title: Record the cause and decide
    guide: A released job starts again, and is held again unless the cause is gone.
    ask:
      cause: true
      note: Anything to add for the owner
      choose:
        - {id: leave, label: Only write to the owner.}
        - {id: release, label: "Release the jobs, and write to the owner.", when: checks.ok and checks.held}
        - {id: cancel, label: "Remove the jobs, and write to the owner."}
      recommend:
        - when: checks.ok and checks.held
          choice: leave
          grounds: "{{ checks.summary }} A released job is held again unless that is repaired."
        - {when: checks.ok, choice: leave, grounds: "{{ checks.summary }}"}
  - id: release
    title: Release the jobs
    when: decide.ok and decide.choice == 'release'
    act: scheduler.adjust_jobs
    with: {how: decide.choice}
  - id: remove
    title: Remove the jobs
    when: decide.ok and decide.choice == 'cancel'
    act: scheduler.end_jobs
    with: {how: decide.choice}
  - id: mail
    title: Draft the answer
    when: checks.ok and decide.ok
    each: checks.owners
    draft:
      to: item.owner
      subject: Your job {{ item.example }} {{ 'is' if decide.choice == 'leave' else 'was' }} {{ item.state }}
      body: |
        {% set them = 'it' if item.jobs | length == 1 else 'them' -%}
        Hello,

        Your job {{ item.example }} on {{ incident.cluster }} {{ 'is' if decide.choice == 'leave' else 'was' }} {{ item.state }}{{ ', like ' ~ item.alike ~ ' more of yours' if item.alike else '' }}.
        {%- if item.jobs | length > 1 %} This is about {{ item.jobs[:50] | join(', ') }}{{ ' and ' ~ (item.jobs | length - 50) ~ ' more' if item.jobs | length > 50 else '' }}.{% endif %}

        {% for problem in item.problems -%}
        - {{ problem.finding }}
          What to do: {{ problem.fix }}
        {% else -%}
        Our checks found no fault in it.
        {% endfor %}
        {% for job in (progress.jobs if progress.ok else []) if job.id == item.example -%}
        Seen on its worker: {{ job.verdict }}. {{ job.grounds }}
        {% endfor %}
        {{ decide.note or '' }}

        {% if decide.choice == 'leave' -%}
        We leave {{ them }} to you.
        {% elif release.ok -%}
        {{ 'We have released what was held.' if release.sent else 'Nothing was held any more when we came to release ' ~ them ~ '.' }}
        {% else -%}
        {{ 'We have removed ' ~ them ~ '.' if remove.sent else 'Nothing was left in the queue when we came to remove ' ~ them ~ '.' }} Please submit {{ them }} again once this is repaired.
        {% endif %}
        {{ incident.owner }} (incident {{ incident.id }})
