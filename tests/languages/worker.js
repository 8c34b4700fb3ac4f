// A polling worker with a heartbeat on an interval. usage: node worker.js [unfenced]
const { randomUUID } = require('node:crypto')
const { setTimeout: sleep } = require('node:timers/promises')
const { Client } = require('pg')

const [POLL, HEARTBEAT, WORK] = [1000, 2000, 3000]
const isFenced = !process.argv.includes('unfenced')

const report = error => console.error(error.message)

async function run (db, { id, token }) {
  const renew = () => db.query('SELECT renew($1, $2)', [id, token]).catch(report)
  const heart = setInterval(renew, HEARTBEAT)
  await sleep(WORK)
  clearInterval(heart)
  await db.query('SELECT complete($1, $2)', [id, isFenced ? token : null])
}

async function main () {
  console.log('I am', randomUUID())
  for (;;) {
    const db = new Client(process.env.DATABASE_URL).on('error', report)
    try {
      await db.connect()
      for (;;) {
        const { rows: [job] } = await db.query('SELECT * FROM claim()')
        await (job ? run(db, job) : sleep(POLL))
      }
    } catch (error) {
      report(error)
      await db.end()
      await sleep(POLL)
    }
  }
}

main()
