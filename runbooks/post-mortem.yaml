format: 1
id: post-mortem
title: Explain an ended job to its owner
guide: Finds why each job has ended, and drafts the answer to its owner. It changes nothing.
params:
  jobs: jobs
steps:
  - {id: why, title: Why it ended, probe: job.why_ended}
  - id: answer
    title: Draft the answer
    each: why.ended | selectattr('owner') | groupby('owner') | map(attribute='list') | list
    draft:
      to: item[0].owner
      subject: How your job {{ item[0].id }} ended
      body: |
        Hello,

        This is about your work on {{ incident.cluster }}.
        {% for job in item %}
        {{ job.answer }}
        {% endfor %}
        {{ incident.owner or 'The operators' }} (incident {{ incident.id }})
