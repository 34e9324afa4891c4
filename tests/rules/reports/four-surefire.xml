<?xml version="1.0" encoding="UTF-8"?>
<testsuite xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="https://maven.apache.org/surefire/maven-surefire-plugin/xsd/surefire-test-report.xsd" name="CalcTest" time="0.652" tests="4" errors="0" skipped="2" failures="1">
  <testcase name="adds" classname="CalcTest" time="0.078"/>
  <testcase name="fails" classname="CalcTest" time="0.007">
    <failure message="wrong sum" type="java.lang.AssertionError">java.lang.AssertionError: wrong sum
	at CalcTest.fails(CalcTest.java:2)
</failure>
  </testcase>
  <testcase name="later" classname="CalcTest" time="0">
    <skipped message="got: &lt;false&gt;, expected: is &lt;true&gt;"/>
  </testcase>
  <testcase name="skips" classname="CalcTest" time="0">
    <skipped/>
  </testcase>
</testsuite>