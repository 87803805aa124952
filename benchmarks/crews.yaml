# The crew of crews.py: five steps from a customer's complaint to a reply. `x-answer` is what the scripted model
# says for a task, to every contender alike. The answers are model-written, at about the length that a chat model
# gives when asked for its reasoning and its conclusions.
tools:
  - tool_id: deploys_list
    description: List the latest deployments of a service.
    endpoint: {target: deploys_list}
    read_only: true
agents:
  triager:
    role: Support triager
    goal: Work out what a customer's ticket is about, and how urgent it is.
    backstory: You have read thousands of tickets, and separate what a customer saw from what they suppose.
    input_schema: {ticket: string}
    output_schema: {analysis: string, service: string, symptom: string, customer: string, severity: string}
  investigator:
    role: Site reliability engineer
    goal: Find the cause of a fault from the evidence.
    backstory: You rule out causes one by one, and say what you could not check.
    tools: [deploys_list]
    input_schema: {service: string, symptom: string}
    output_schema: {timeline: [string], ruled_out: [string], evidence: string, cause: string}
  assessor:
    role: Risk analyst
    goal: Judge who is harmed by a fault, and what the contract owes them.
    backstory: You know the service terms well, and show your arithmetic.
    input_schema: {cause: string, severity: string, timeline: [string]}
    output_schema: {reasoning: string, risks: [string], impact: string, credit_percent: number}
  planner:
    role: Engineering lead
    goal: Choose a fix, and plan its release.
    backstory: You weigh each option's risk against its speed.
    input_schema: {cause: string, impact: string}
    output_schema: {options: [string], steps: [string], fix: string, eta: string}
  writer:
    role: Customer success writer
    goal: Tell customers plainly what happened and what comes next.
    backstory: You write without jargon, and promise nothing that has not been agreed.
    input_schema: {customer: string, symptom: string, cause: string, credit_percent: number, fix: string, eta: string}
x-ticket: >
  Hello, this is the operations desk at Harbour Foods. Since about nine this morning roughly one in five of our
  invoice exports has come back as an empty file. The job says that it succeeded, so our accounting system imported
  nothing and told nobody. It seems to be the larger depots. We changed nothing on our side, though we did move
  office last week, so it might be our network. Month end is on Friday, and we cannot close the books without these.
x-deploys:
  - {version: 4.18.0, at: "08:52", change: Stream exports in pages of 5000 rows}
  - {version: 4.17.3, at: yesterday, change: Update the PDF fonts}
  - {version: 4.17.2, at: three days ago, change: Rotate the storage credentials}
tasks:
  triage:
    agent: triager
    description: Read the customer's ticket. Say what failed, for whom, and how severe it is.
    x-answer:
      analysis: >
        The customer reports three separate things. First, an observation: about 20% of invoice exports have been
        empty since 09:00, while the job status reads as successful. Second, a pattern: the failures seem to cluster
        on the larger depots, which suggests a dependence on the size of the export and not a random fault. Third, a
        guess: their office move may have affected the network. The guess is unlikely, since a network fault would
        give failed or truncated downloads across all depots, the move was a week before the first failure, and the
        job itself runs on our side. The most worrying part is the silent success, because their accounting system
        accepted the empty files and other customers may be affected without knowing. There is a hard deadline at
        month end on Friday, and no workaround is mentioned. Data does not appear to be lost, only not exported, so
        this falls short of the highest severity. The tone is calm and factual, and they have not asked for
        compensation. They gave no job ids, so the investigation has to start from the time and the size pattern.
      service: invoice-export
      symptom: Since 09:00 about 20% of exports, mostly of large depots, are empty although the job reports success.
      customer: Harbour Foods
      severity: high
  investigate:
    agent: investigator
    description: Find the cause of the fault. Check recent deployments first.
    x-answer:
      timeline:
        - 08:52 version 4.18.0 is deployed
        - 09:00 the first empty exports appear
        - 13:40 the cause is identified; the fault is still live
      ruled_out:
        - The font update in 4.17.3 touches only PDF rendering. Exports are CSV, and ran well for a day after it.
        - The credential rotation in 4.17.2 would make every upload fail loudly, not one in five fail silently.
        - A database slowdown would show as timeouts and failed jobs, and would not begin so sharply at one minute.
        - The customer's network plays no part in producing the file, which is already empty when it is stored.
        - Storage quota is shared by all depots, so exhausting it would not single out the large ones.
      evidence: >
        Of the three recent deployments, only 4.18.0 changes the export path, and it went out eight minutes before
        the first report. It replaces a single query with pages of 5,000 rows. An export that fits in one page takes
        the same route as before, which explains why small depots are fine, and a share of about 20% matches the
        share of depots likely to be above that size. An empty file with a successful status means that the writer
        was closed normally with nothing in it. That is what would happen if the output were opened afresh for each
        page and the last, empty page overwrote the rest. A partial file would point to an exception in the middle
        of the stream, and none is reported. I could not read the job logs or the code with the tools that I have, so
        the mechanism is an inference, but the timing and the size threshold make the deployment itself all but
        certain. Rerunning one failed export on 4.17.3 would confirm it within minutes.
      cause: Release 4.18.0 writes exports in pages, and any export of more than 5,000 rows is overwritten with an empty page.
  assess:
    agent: assessor
    description: Assess the impact of the fault, and the service credit that is due.
    x-answer:
      reasoning: >
        The fault has lasted from 09:00 to at least 13:40, which is 280 minutes, and will run until a fix is out. The
        terms count a function as unavailable when it returns wrong results for more than 5% of requests, which is
        met here. A 30-day month has 43,200 minutes, so 280 minutes takes availability to 99.35%, and another two
        hours would take it to 99.07%. Both are below the 99.9% commitment and above the 99.0% threshold, which puts
        the month in the 10% credit band. If the fault runs past 432 minutes in total, at about 16:12, the band
        changes to 25%, so there is a direct financial reason to fix it this afternoon. The cause is not specific to
        one customer, so the same credit is due to every account with a large export today. No data was disclosed or
        destroyed, so no notice to a regulator is needed.
      risks:
        - Other customers may have imported empty files and may close their books on incomplete figures.
        - Systems that treat an export as a full snapshot may have deleted existing rows on importing an empty one.
        - Many reruns at once, just before month end, could overload the export workers.
        - A silent failure costs more trust than an outage, as customers cannot tell which past exports to believe.
      impact: Every account with exports above 5,000 rows since 08:52 has empty files. No data is lost or exposed.
      credit_percent: 10
  plan:
    agent: planner
    description: Compare the ways to fix the fault, choose one, and plan its release.
    x-answer:
      options:
        - >
          Roll back to 4.17.3. It takes about twenty minutes, is a known good state, and 4.18.0 has no migration to
          undo. It brings back the higher memory use that paging was meant to cure, which we lived with until today.
        - >
          Patch the writer to append. The change is small, but needs a review and a test with several pages, about
          three hours in all, and puts new code out on the day that new code failed.
        - >
          Raise the page size by configuration. It is immediate, but only moves the threshold, so that the very
          largest exports would still be silently empty.
      steps:
        - Freeze deployments of the export service, and tell the engineer on call.
        - Roll back one worker, rerun a known failed export on it, and compare the row count with the database.
        - Roll back the remaining workers, and watch memory for thirty minutes.
        - List all exports since 08:52 with an empty file and a row count above zero, and rerun them in batches.
        - Give support the list of affected accounts, so that each is told which files to import again.
        - Before paging returns, add a check that fails any job whose file has fewer rows than its query.
      fix: Roll back to 4.17.3, and rerun every affected export.
      eta: Rollback by 14:30 today, and all files regenerated by 17:00.
  reply:
    agent: writer
    description: Write the reply to the customer.
    expected_output: An e-mail of under 150 words.
    x-answer: >
      Dear Harbour Foods, the empty exports were our fault, and not your network's. An update this morning broke
      exports of more than 5,000 rows. We are undoing it by 14:30 and will regenerate your files by 17:00, in good
      time for Friday. Please import those again. None of your data was lost. We are sorry, and will credit 10% of
      this month's fee.
