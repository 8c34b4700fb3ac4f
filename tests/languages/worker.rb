# frozen_string_literal: true

# A polling worker that beats while a thread works. usage: ruby worker.rb [unfenced]
require 'pg'
require 'securerandom'

POLL = 1
HEARTBEAT = 2
WORK = 3
FENCED = !ARGV.include?('unfenced')

def run(database, job, token)
  work = Thread.new { sleep WORK }
  database.exec_params('SELECT renew($1, $2)', [job, token]) until work.join(HEARTBEAT)
  database.exec_params('SELECT complete($1, $2)', [job, FENCED ? token : nil])
end

warn "I am #{SecureRandom.uuid}"
loop do
  database = PG.connect(ENV.fetch('DATABASE_URL'))
  loop do
    row = database.exec('SELECT * FROM claim()').values.first
    row ? run(database, *row) : sleep(POLL)
  end
rescue PG::Error => e
  warn e.message
  database&.close
  sleep POLL
end
