<testsuite name="Mocha Tests" tests="4" failures="0" errors="1" skipped="2" timestamp="Sat, 26 Dec 2026 12:00:20 GMT" time="0.023">
<testcase classname="calc" name="adds" file="/project/a.test.js" time="0"/>
<testcase classname="calc" name="fails" file="/project/a.test.js" time="0"><failure>wrong sum
Error: wrong sum
    at Context.&#x3C;anonymous&#x3E; (a.test.js:3:27)
    at process.processImmediate (node:internal/timers:483:21)</failure></testcase>
<testcase classname="calc" name="skips" file="/project/a.test.js" time="0"><skipped/></testcase>
<testcase classname="calc" name="later" file="/project/a.test.js" time="0"><skipped/></testcase>
</testsuite>
