C     q q~ > z z or w z [virt=QCD], MadGraph standalone: replaces
C     check_sa.f. Reads lines of mass and cos(theta), the angle of the
C     first boson to the quark. For LL, LT, TL and TT it prints the Born
C     share, then the finite part, the single pole and the double pole
C     at mu = mass in units of alpha_s / 2 pi times that Born. Last comes
C     MadLoop's highest return code.
C     The quark is left-handed: the W needs that, and for z z the other
C     helicity gives the same numbers.
      PROGRAM DRIVER
      IMPLICIT NONE
      INCLUDE 'coupl.inc'
      REAL*8 ZERO,PI,ACCURACY
      PARAMETER (ZERO=0D0,PI=3.14159265358979D0,ACCURACY=1D-7)
      REAL*8 P(0:3,4),A(0:3,0:1),PF(0:1),PMASS(4),T(4,0:3)
      REAL*8 RS,C,K,AO2PI
      INTEGER H(4,36),I,J,RC,WORST
      CALL SETPARA('param_card.dat')
      INCLUDE 'pmass.inc'
      OPEN(11,FILE='../MadLoop5_resources/ML5_0_HelConfigs.dat')
      READ(11,*) H
      CLOSE(11)
 10   READ(*,*,END=20) RS,C
      P=0
      P(0,1:2)=RS/2
      P(3,1)=RS/2
      P(3,2)=-RS/2
      P(0,3)=(RS**2+PMASS(3)**2-PMASS(4)**2)/(2*RS)
      P(0,4)=RS-P(0,3)
      K=DSQRT(P(0,3)**2-PMASS(3)**2)
      P(1,3)=K*DSQRT(1-C*C)
      P(3,3)=K*C
      P(1:3,4)=-P(1:3,3)
      MU_R=RS
      CALL UPDATE_AS_PARAM()
      AO2PI=G**2/(8*PI**2)
      T=0
      WORST=0
      DO I=1,36
        IF (H(1,I).EQ.-1.AND.H(2,I).EQ.1) THEN
          CALL ML5_0_SLOOPMATRIXHEL_THRES(P,I,A,ACCURACY,PF,RC)
          J=1+2*ABS(H(3,I))+ABS(H(4,I))
          T(J,:)=T(J,:)+A(:,0)
          WORST=MAX(WORST,RC)
        ENDIF
      ENDDO
      WRITE(*,'(A,16ES20.11,I5)') 'OUT',T(:,0)/SUM(T(:,0)),
     $  (T(:,J)/T(:,0)/AO2PI,J=1,3),WORST
      GOTO 10
 20   END
