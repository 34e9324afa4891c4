<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="bun test" tests="4" assertions="0" failures="1" skipped="2" time="0.035209434">
  <testsuite name="a.test.js" file="a.test.js" tests="4" assertions="0" failures="1" skipped="2" time="0.029048548" hostname="vm" timestamp="2026-12-26T12:00:26.816Z">
    <testsuite name="calc" file="a.test.js" line="1" tests="4" assertions="0" failures="1" skipped="2" time="0" hostname="vm" timestamp="2026-12-26T12:00:26.816Z">
      <testcase name="adds" classname="calc" time="0.00009" file="a.test.js" line="2" assertions="0" />
      <testcase name="fails" classname="calc" time="0.000263" file="a.test.js" line="3" assertions="0">
        <failure type="Error" message="wrong sum">Error: wrong sum&#10;      at a.test.js:3:48&#10;</failure>
      </testcase>
      <testcase name="skips" classname="calc" time="0" file="a.test.js" line="4" assertions="0">
        <skipped />
      </testcase>
      <testcase name="later" classname="calc" time="0" file="a.test.js" line="5" assertions="0">
        <skipped message="TODO" />
      </testcase>
    </testsuite>
  </testsuite>
</testsuites>
