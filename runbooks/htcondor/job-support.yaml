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
        - {id: release, label: "Write to the owner, and release the jobs.", when: checks.ok and checks.held}
        - {id: cancel, label: "Write to the owner, and remove the jobs."}
  - id: mail
    title: Draft the answer
    when: checks.ok and decide.ok
    draft:
      to: checks.owner
      subject: Your job {{ checks.example }} is {{ checks.state }}
      body: |
        {% set plans = {
          'leave': 'We have changed nothing.',
          'release': 'We are releasing the jobs.',
          'cancel': 'We are removing the jobs. Please submit them again once this is mended.',
        } -%}
        Hello,

        Your job {{ checks.example }} on {{ incident.cluster }} is {{ checks.state }}{{ ', like ' ~ checks.alike ~ ' more of yours' if checks.alike else '' }}.

        {% for problem in checks.problems -%}
        - {{ problem.finding }}
          What to do: {{ problem.fix }}
        {% else -%}
        Our checks found no fault in it.
        {% endfor %}
        {% for job in (progress.jobs if progress.ok else []) if job.id == checks.example -%}
        Seen on its worker: {{ job.verdict }}. {{ job.grounds }}
        {% endfor %}
        {{ decide.note or '' }}

        {{ plans[decide.choice] }}

        {{ incident.owner }} (incident {{ incident.id }})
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
